"""The options that say how files are read."""

from typing import Annotated, Literal

from pydantic import Field

from eddycast.core.options import CommaSeparated, Names, Options

GridSizes = Annotated[tuple[Annotated[int, Field(ge=2, le=8192)], ...], CommaSeparated]


class ReadOptions(Options):
    """These say what files cannot say about themselves. A model remembers them."""

    dims: Names | None = None
    """Name the stored axes in order, such as `sample,time,y,x,channel`, if the file does not."""
    split: Literal["run", "time", "variable"] | None = None
    """The files differ by `run`, `time` or `variable`. Say so if they do not show it."""
    grid: GridSizes | None = None
    """Resample a mesh or images onto this many cells along x, y and z, such as `128,64`."""
    levels: Names | None = None
    """These axes are levels, each of which becomes a field of its own, or none if empty. By default
    they are the vertical axes of weather and ocean data."""

    def reading(self) -> "ReadOptions":
        return ReadOptions(dims=self.dims, split=self.split, grid=self.grid, levels=self.levels)
