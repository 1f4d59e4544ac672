"""The options that say how files are read."""

from typing import Annotated, Literal

from pydantic import Field

from eddycast.core.options import CommaSeparated, Names, Options

GridSizes = Annotated[tuple[Annotated[int, Field(ge=2, le=8192)], ...], CommaSeparated]


class ReadOptions(Options):
    """What files cannot say about themselves. A model remembers these."""

    dims: Names | None = None
    """What each axis of the fields is, in stored order."""
    split: Literal["run", "time", "variable"] | None = None
    """What differs between files that do not show it."""
    grid: GridSizes | None = None
    """The cells along x, y and z onto which a mesh or an image is resampled."""

    def reading(self) -> "ReadOptions":
        return ReadOptions(dims=self.dims, split=self.split, grid=self.grid)
