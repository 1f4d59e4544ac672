"""The choice of device, precision and memory format."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from eddycast.core.errors import InputError
from eddycast.core.options import Precision

Table = TypeVar("Table")


def pick_device(name: str = "auto") -> torch.device:
    if name in ("auto", "cuda") and torch.cuda.is_available():
        return torch.device("cuda")  # untouched, or every worker would claim the first GPU
    if name == "auto":
        return torch.device("cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError):  # torch raises each for some absent device
        raise InputError(f"device {name!r} is not available; use auto, cpu or cuda[:N]") from None
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether bfloat16 is native. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def pick_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    fast = has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if fast else torch.float32


def upload(
    values: Tensor | np.ndarray, device: torch.device, dtype: torch.dtype | None = None
) -> Tensor:
    """Copy values from the host. From pinned memory, that does not wait for a GPU's queue."""
    tensor = (torch.from_numpy(values) if isinstance(values, np.ndarray) else values).to(
        dtype=dtype
    )
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def cached_table(function: Callable[..., Table]) -> Callable[..., Table]:
    """Cache a function's tensors, but never those of a trace or of inference mode.

    The former hold no values, and autograd refuses the latter.
    """
    cached = lru_cache(maxsize=16)(torch.inference_mode(False)(function))

    @wraps(function)
    def look_up(*args: object) -> Table:
        return (function if torch.compiler.is_compiling() else cached)(*args)

    return look_up


@contextmanager
def full_float32() -> Iterator[None]:
    """Keep a GPU from rounding float32 to TF32, which would change members between devices."""
    cudnn: Any = torch.backends.cudnn
    backends = cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul
    with ExitStack() as stack:
        for backend in backends:
            stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "ieee"
        yield


def use_channels_last(module: nn.Module) -> None:
    """Store convolution weights with the channels innermost. Activations then follow."""
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layer.weight.data = layer.weight.data.to(memory_format=formats[layer.weight.ndim])


def keep_freed_memory() -> None:
    """Have glibc reuse the memory of one step's large arrays in the next.

    By default it hands them back to the kernel, and a CPU step then loses time to page faults.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD in malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 2**25)
        libc.mallopt(trim_threshold, 2**30)
