"""What the numbers of a data set mean: its axes, fields and symmetries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, InstanceOf

from eddycast.core.errors import InputError, look_up, unknown
from eddycast.core.options import Options
from eddycast.core.units import same_units

CONSTRAINTS = ("conserved", "divergence_free", "positive", "gas")
VELOCITIES = (
    ("ux", "uy", "uz"),
    ("u", "v", "w"),
    ("U", "V", "W"),
    ("U_x", "U_y", "U_z"),
    ("Vx", "Vy", "Vz"),
    ("velocity_x", "velocity_y", "velocity_z"),
)
TURNS = dict.fromkeys(
    ("degree", "degrees", "deg", "°", "degree true", "degree_true", "degrees_true"), 360.0
) | dict.fromkeys(("rad", "radian", "radians"), 2 * np.pi)


class Axis(Options):
    name: str
    size: int
    periodic: bool = False
    values: tuple[float, ...] | None = None
    attrs: dict[str, str | float] = Field(default_factory=dict)

    @property
    def points(self) -> np.ndarray:
        """The points are the coordinates, or the cell numbers if there are none."""
        return np.arange(self.size, dtype=float) if self.values is None else np.array(self.values)

    @property
    def length(self) -> float:
        """One period is this long, negative if the coordinates fall. Without any, a cell is 1."""
        if self.values is None:
            return self.size
        return (self.values[-1] - self.values[0]) * self.size / (self.size - 1)

    @property
    def is_even(self) -> bool:
        return np.allclose(np.diff(self.values or ()), self.length / self.size, rtol=0.01, atol=0)

    def same_points(self, other: Self) -> bool:
        """Tell whether the coordinates agree to 1% of a cell. Missing ones agree with any."""
        if self.values is None or other.values is None:
            return True
        cell = np.abs(np.diff(self.values)).min()
        # The relative term lets a float32 copy of the same coordinates pass.
        return np.allclose(self.values, other.values, rtol=1e-7, atol=0.01 * cell)


class Origin(Options):
    """A field that is one level, or lies on a staggered grid, is a part of this variable."""

    name: str
    dims: tuple[str, ...]
    """These are the variable's axes in space. Any levels come first."""
    level: int | None = None


@dataclass(frozen=True, eq=False)
class Areas:
    values: np.ndarray
    """They broadcast against the grid, and their mean is 1."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Areas) and np.array_equal(self.values, other.values)


class Variable(Options):
    """A variable is one physical field, with its units and other attributes."""

    name: str
    attrs: dict[str, str | float] = Field(default_factory=dict)
    origin: Origin | None = None

    @property
    def units(self) -> str:
        return str(self.attrs.get("units", ""))

    @property
    def turn(self) -> float:
        """A full turn is so many of its units, if it is a direction. Otherwise this is 0."""
        names = (str(self.attrs.get(key, "")) for key in ("standard_name", "long_name"))
        words = " ".join(names).lower().replace("_", " ").split()
        name = (self.origin or self).name.lower()
        is_direction = "direction" in words or name.endswith(("dir", "direction"))
        return TURNS.get(self.units.lower(), 0.0) if is_direction else 0.0


class Symmetry(Options):
    """It is a shift along a periodic axis, or a mirror image in which `odd` fields change sign."""

    kind: Literal["shift", "mirror"]
    axis: str
    odd: tuple[str, ...] = ()

    @classmethod
    def from_text(cls, text: str) -> Self:
        match text.split(":"):
            case ["shift", axis]:
                return cls(kind="shift", axis=axis)
            case ["mirror", axis, *odd]:
                return cls(kind="mirror", axis=axis, odd=tuple(odd))
        raise InputError(f"bad symmetry {text!r}; write shift:AXIS or mirror:AXIS[:FIELD...]")

    def check(self, axes: Sequence[Axis], fields: Sequence[str]) -> None:
        axis = look_up({axis.name: axis for axis in axes}, self.axis, "axis")
        if self.kind == "shift" and not axis.periodic:
            raise InputError(
                f"{self} needs a periodic axis; drop it, or declare {self.axis} periodic"
            )
        for name in self.odd:
            if name not in fields:
                raise unknown("mirrored field", name, fields)

    def __str__(self) -> str:
        return ":".join([self.kind, self.axis, *self.odd])


class Layout(Options):
    axes: tuple[Axis, ...]
    fields: tuple[Variable, ...]
    symmetries: tuple[Symmetry, ...] = ()
    conserved: tuple[str, ...] = ()
    """The totals of these fields never change."""
    divergence_free: tuple[str, ...] = ()
    """These are the x, y[, z] components of a vector field with no divergence."""
    positive: tuple[str, ...] = ()
    """These fields are never negative."""
    gas: tuple[str, ...] = ()
    """These are a gas's density, momenta and total energy. Density and pressure stay positive."""
    own_axes: tuple[Axis, ...] = ()
    """Some fields' variables have these further axes: levels, and staggered ones."""
    staggered: dict[str, str] = Field(default_factory=dict)
    """Each of these own axes runs along one of the grid's."""
    areas: InstanceOf[Areas] | None = Field(None, exclude=True, repr=False)
    """They are None on a flat grid. A model file holds them as a tensor."""

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.own_axes if axis.name not in self.staggered)

    def fields_of(self, names: Sequence[str]) -> tuple[str, ...]:
        """Put the fields of a variable's levels in place of its name."""
        levels = ([x.name for x in self.fields if x.origin and x.origin.name == y] for y in names)
        return tuple(x for own, name in zip(levels, names, strict=True) for x in own or [name])

    @property
    def has_shifts(self) -> bool:
        """Whether a shift is declared, so that the flow is the same all along some axis."""
        return any(symmetry.kind == "shift" for symmetry in self.symmetries)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def periodic(self) -> tuple[bool, ...]:
        return tuple(axis.periodic for axis in self.axes)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @property
    def velocity(self) -> tuple[str, ...]:
        """These fields are the x, y[, z] components of the velocity, if it has a usual name."""
        for x, y, z in () if self.divergence_free else VELOCITIES:
            if {x, y} <= set(self.names):
                return (x, y, z) if z in self.names and len(self.axes) == 3 else (x, y)
        return self.divergence_free

    @property
    def cell_weights(self) -> np.ndarray:
        """Each cell has this weight in a mean over space. The array has the grid's shape."""
        return np.ones(self.shape) * (1 if self.areas is None else self.areas.values)

    @property
    def grid(self) -> str:
        return " × ".join(f"{axis.name} {axis.size}" for axis in self.axes)

    def difference(self, other: Self) -> str | None:
        """Say how this layout departs from `other`, which has the same fields, if it does."""
        if (self.dims, self.shape) != (other.dims, other.shape):
            return f"its grid is {self.grid}, not {other.grid}"
        for mine, theirs in zip(self.axes, other.axes, strict=True):
            if not mine.same_points(theirs):
                return f"its grid has other {mine.name} coordinates"
        own = {axis.name: axis for axis in self.own_axes if axis.name in self.staggered}
        for theirs in (axis for axis in other.own_axes if axis.name in own):
            if own[theirs.name].size != theirs.size or not own[theirs.name].same_points(theirs):
                return f"its grid has other {theirs.name} coordinates"
        for field, expected in zip(self.fields, other.fields, strict=True):
            if not same_units(field.units, expected.units):
                return f"{field.name} is in {field.units!r}, not {expected.units!r}"
        return None
