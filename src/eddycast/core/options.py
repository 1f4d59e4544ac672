"""The base of every group of options, and the types that they share."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from eddycast.core.errors import InputError, look_up, unknown


def split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def listed(value: Any) -> Any:
    """Return `value` if it is a list of some kind, and otherwise a list of it alone."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return value if is_list else [value]


CommaSeparated = BeforeValidator(lambda value: listed(split_commas(value)))
Names = Annotated[tuple[str, ...], CommaSeparated]
Seed = Annotated[
    int, Field(ge=0, lt=2**63, description="All random draws follow this seed, by default 0.")
]
Precision = Literal["auto", "float32", "bfloat16"]


class Options(BaseModel):
    """Options are immutable and validated. An unknown name is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest(cls, values: Any) -> Any:
        for name in values if isinstance(values, Mapping) else ():
            if name not in cls.model_fields:
                raise unknown("option", str(name), cls.model_fields)
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate a user's settings. None stands for the default."""
        try:
            return cls.model_validate({k: v for k, v in values.items() if v is not None})
        except ValidationError as error:
            first = error.errors()[0]
            cause = first.get("ctx", {}).get("error")
            if isinstance(cause, InputError):
                raise cause from None
            name = ".".join(str(part) for part in first["loc"])
            reason = first["msg"][0].lower() + first["msg"][1:]
            raise InputError(f"bad option {name}={first['input']!r:.60}: {reason}") from None


Choice = str | dict[str, Any] | Options
"""A method, network or sampler is given by name, or by its settings with an optional `name`."""


def chosen_from(table: Mapping[str, type[Options]], kind: str) -> BeforeValidator:
    """Accept a name from `table`, or a mapping of that entry's options with an optional `name`.

    Without a name, the table's first entry is meant.
    """

    def choose(value: Any) -> Any:
        settings = {"name": value} if isinstance(value, str) else value
        if not isinstance(settings, Mapping):
            return value
        name = str(settings.get("name", next(iter(table))))
        return look_up(table, name, kind).model_validate(settings)

    return BeforeValidator(choose)


def name_in(choice: Any) -> Any:
    """Return the name in a value that `chosen_from` accepts, or None if it has none."""
    if isinstance(choice, Mapping):
        return choice.get("name")
    return choice if isinstance(choice, str) else getattr(choice, "name", None)


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated by `changes`, table by table. None changes nothing."""
    result = dict(base)
    for key, value in changes.items():
        sides = result.get(key), value
        if any(isinstance(side, Mapping) for side in sides):
            # A bare name is short for a table that holds only that name.
            old, new = ({"name": side} if isinstance(side, str) else side for side in sides)
            if isinstance(old, Mapping) and isinstance(new, Mapping):
                value = merged(old, new)
        if value is not None:
            result[key] = value
    return result
