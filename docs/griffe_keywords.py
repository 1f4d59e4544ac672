"""Let the API page show the keywords that `with_keywords` adds to a call when it is imported."""

import inspect
import pkgutil
import re

import griffe


class Keywords(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        if not any(str(x.value).startswith("with_keywords") for x in func.decorators):
            return
        call = pkgutil.resolve_name(func.path)
        written = {x.name: x for x in func.parameters}
        func.docstring.value = call.__doc__
        shown = inspect.signature(call).parameters.values()
        func.parameters = griffe.Parameters(*(written.get(x.name) or _keyword(x) for x in shown))


def _keyword(parameter: inspect.Parameter) -> griffe.Parameter:
    without_modules = re.sub(r"\b[a-z][\w.]*\.", "", inspect.formatannotation(parameter.annotation))
    return griffe.Parameter(
        parameter.name,
        annotation=without_modules,
        kind=griffe.ParameterKind.keyword_only,
        default=repr(parameter.default),
    )
