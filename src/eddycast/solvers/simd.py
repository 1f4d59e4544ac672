"""A vector of eight float32 values for numba, with arithmetic that compiles to SIMD instructions.

LLVM's own vectoriser gives up on loops that touch many arrays. Explicit vectors always vectorise,
and a formula written with operators and `select`, `minimum`, `maximum` and `sqrt` runs unchanged
on torch tensors. Nothing here checks bounds.

numba's cache notices changes only in the file of the cached function. After editing a helper in
another file, delete the `__pycache__` folders under `solvers`.
"""

import itertools
import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

Lanes = Any
"""A SIMD vector in compiled code, and a tensor elsewhere."""

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)

# Kernels get their scratch arrays from Python, so they need no reference counting.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
inlined: Callable[[Any], Any] = numba.extending.register_jitable(forceinline=True, **_OPTIONS)
_instruction: Callable[[Any], Any] = intrinsic


def kernel(function: Any) -> Any:
    """Compiled on first use, and kept on disk if numba finds a folder that it may write."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


class _Vector(types.Type):
    pass


_vector, _flags = _Vector("float32x8"), _Vector("bool8")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        stored = _FLOATS if kind == _vector else ir.VectorType(ir.IntType(1), LANES)
        super().__init__(manager, kind, stored)


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A number in every lane. Vectors pass through."""
    if isinstance(kind, _Vector):
        return value
    single = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), single, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _lanewise(function: Any, emit: Callable[..., Any], result: _Vector = _vector) -> None:
    """Compile `function` of vectors, and perhaps numbers, as `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair) for pair in pairs))

    def typed(*kinds: Any) -> _Vector | None:
        fits = all(isinstance(kind, _Vector | types.Number) for kind in kinds)
        return result if fits and any(isinstance(kind, _Vector) for kind in kinds) else None

    count = emit.__code__.co_argcount - 1
    typers: dict[int, Any] = {
        1: lambda a: typed(a),
        2: lambda a, b: typed(a, b),
        3: lambda a, b, c: typed(a, b, c),
    }
    type_callable(function)(lambda _: typers[count])
    for kinds in itertools.product((_Vector, types.Number), repeat=count):
        if _Vector in kinds:
            lower_builtin(function, *kinds)(generate)


def _llvm(builder: Any, name: str, value: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, [value])


def select(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    return torch.where(condition, if_true, if_false)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    return torch.clamp(a, max=b)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    return torch.clamp(a, min=b)


def sqrt(a: Lanes) -> Lanes:
    return torch.sqrt(a)


_FUSED = ["contract"]  # allows fused multiply-adds, and no other liberty
_lanewise(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_lanewise(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_lanewise(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_lanewise(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_lanewise(operator.neg, lambda builder, a: builder.fneg(a))
_lanewise(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), _flags)
_lanewise(abs, lambda builder, a: _llvm(builder, "fabs", a))
_lanewise(sqrt, lambda builder, a: _llvm(builder, "sqrt", a))
_lanewise(select, lambda builder, flags, a, b: builder.select(flags, a, b))
_lanewise(minimum, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_lanewise(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]], inbounds=True), _FLOATS.as_pointer())


@_instruction
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at a flat index of a contiguous float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_FLOATS)

    return _vector(array, types.intp), generate


@_instruction
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.none(array, types.intp, _vector), generate


@_instruction
def splat(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widen(context, builder, values[0], signature.args[0])

    return _vector(number), generate


def aligned_zeros(*shape: int, at: int = 0) -> np.ndarray:
    """A float32 array whose element `at` starts a cache line. A vector across two loads slowly."""
    size = math.prod(shape)
    spare = np.zeros(size + 16, np.float32)
    skip = -(spare.ctypes.data // 4 + at) % 16
    return spare[skip : skip + size].reshape(shape)
