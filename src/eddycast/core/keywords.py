"""Options as documented keywords of the Python calls. The commands' flags are made from the same.

An option is described once, by the docstring under its field.
"""

import inspect
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from textwrap import fill
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from eddycast.core.errors import in_keywords
from eddycast.core.files import PathLike
from eddycast.core.options import Options

Call = TypeVar("Call", bound=Callable[..., Any])


class CallKeywords(Options):
    """The keywords that several calls handle themselves, and that no file records."""

    inputs_from: PathLike | None = None
    """This other data holds the input variables, perhaps on a coarser grid."""
    forcing_from: PathLike | None = None
    """This other data holds the forcing. By default it is read beside the other variables."""
    climatology: PathLike | None = None
    """The simple baselines, such as climatology, are drawn from this training data."""
    pdf: PathLike | None = None
    """This folder gets each figure as a PDF file."""
    resume: bool = False
    """Carry on a stopped run from its checkpoint. A finished model stays as it is."""
    force: bool = False
    """Replace an existing output."""
    progress: bool = True
    """Show progress on standard error."""


@dataclass(frozen=True)
class Keyword:
    name: str
    types: list[Any]
    """A value has one of these types, or is None."""
    default: Any
    description: str

    def parameter(self) -> inspect.Parameter:
        """Return it as part of a signature. A list or a dictionary may also be given as text."""
        text = [str] if {tuple, dict} & set(map(get_origin, self.types)) else []
        hint = reduce(operator.or_, [*text, *self.types, *([None] if self.default is None else [])])
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(self.name, kind, default=self.default, annotation=hint)


def keywords(kind: type[Options], shared: Iterable[str] = ()) -> Iterator[Keyword]:
    """Yield the options of `kind`, its own before those it inherits, then the `shared` keywords."""
    fields = kind.model_fields | CallKeywords.model_fields
    declared = (name for base in kind.__mro__ for name in inspect.get_annotations(base))
    for name in [*dict.fromkeys(x for x in declared if x in kind.model_fields), *shared]:
        field = fields[name]
        # This drops the validators from the annotation, at any depth.
        hint = get_type_hints(SimpleNamespace(__annotations__={name: field.annotation}))[name]
        types = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
        default = None if field.default_factory else field.default
        description = " ".join((field.description or "").split())
        if default and default is not True and "default" not in description:
            description += f" The default is `{default}`."
        yield Keyword(name, [x for x in types if x is not NoneType], default, description)


def with_keywords(kind: type[Options]) -> Callable[[Call], Call]:
    """Show the options of `kind` in a call's signature and docstring, in place of `**options`.

    The call is not wrapped, so it still gets only what the user gave, and can tell that from a
    default. Its docstring must end with the section `Args:`.
    """

    def document(call: Call) -> Call:
        signature = inspect.signature(call)
        own = dict(signature.parameters)
        rest = own.popitem()[1]
        lines = [inspect.getdoc(call) or ""]
        for keyword in keywords(kind, [name for name in own if name in CallKeywords.model_fields]):
            own.setdefault(keyword.name, keyword.parameter())
            text = f"{keyword.name}: {in_keywords(keyword.description)}"
            lines.append(fill(text, 88, initial_indent=" " * 4, subsequent_indent=" " * 8))
        shown = [*own.values(), *([] if rest.name == "options" else [rest])]
        vars(call)["__signature__"] = signature.replace(parameters=shown)
        call.__doc__ = "\n".join(lines)
        return call

    return document
