"""A pretend GPU, which computes on the host but keeps a card's rules and notes what it would cost.

Inside `pretend_gpu()`, tensors can be put on the device `CARD`. As on a real card, an operation
refuses operands from both sides, and NumPy cannot read them. As on some cards, there is no float64.
"""

import traceback
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

CARD = torch.device("cuda", 99)  # no real card shares the tables that are cached for this one
WAIT, UPLOAD, DOWNLOAD = "wait", "blocking copy to the card", "copy to the host"
TORCH = str(Path(torch.__file__).parent)
PROPERTIES = {"device": CARD, "is_cpu": False, "is_cuda": True}
TAKE_BOTH_SIDES = {"__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"}
READ_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class CardError(Exception):
    """A real card would have refused this operation."""


def on_card(tensor):
    return hasattr(tensor.untyped_storage(), "on_card")


def tensors_in(values):
    if isinstance(values, Tensor):
        return [values]
    nested = isinstance(values, tuple | list)
    return [tensor for value in values for tensor in tensors_in(value)] if nested else []


def put_on_card(values):
    for tensor in tensors_in(values):
        if tensor.dtype in (torch.float64, torch.complex128):
            raise CardError("the card has no float64")
        tensor.untyped_storage().on_card = True
    return values


class PretendGPU(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.stalls = []
        """Each entry is a kind of stall, and the line of code that caused it."""

    def kinds(self):
        return [kind for kind, _ in self.stalls]

    def note(self, kind):
        for frame, line in traceback.walk_stack(None):
            path = frame.f_code.co_filename
            if path != __file__ and not path.startswith(TORCH):
                return self.stalls.append((kind, f"{Path(path).name}:{line}"))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":  # a property, such as `grad`, is on its tensor's side
            if not on_card(args[0]):
                return function(*args)
            return put_on_card(PROPERTIES.get(function.__self__.__name__, function(*args)))
        if name in ("to", "cpu"):
            return self._moved(*args, **kwargs | ({"device": "cpu"} if name == "cpu" else {}))
        if name == "pin_memory":
            pinned = args[0].clone()
            pinned.untyped_storage().pinned = True
            return pinned
        operands = tensors_in([args, list(kwargs.values())])
        host = [x for x in operands if not on_card(x)]
        if kwargs.get("device") is not None:
            if torch.device(kwargs["device"]) != CARD:
                return function(*args, **kwargs)
            kwargs["device"] = "cpu"
        elif len(host) == len(operands) or name in TAKE_BOTH_SIDES:
            return function(*args, **kwargs)
        elif name == "copy_" and host:
            self._note_copy(args[1], kwargs.get("non_blocking"))
            return function(*args, **kwargs)
        else:
            self._check_operands(name, args, host)
        if name in ("tensor", "as_tensor", "new_tensor"):
            self.note(UPLOAD)
        with _ValueReads(self, host):
            return put_on_card(function(*args, **kwargs))

    def _check_operands(self, name, args, host):
        if name in ("numpy", "__array__"):
            raise CardError("NumPy cannot read a tensor on the card")
        if name == "tolist":
            self.note(DOWNLOAD)
        if name in ("__getitem__", "__setitem__") and on_card(args[0]):
            indices = args[1] if isinstance(args[1], tuple) else (args[1],)
            arrays = [x for x in indices if isinstance(x, list) or getattr(x, "ndim", 0)]
            if any(not isinstance(x, Tensor) or not on_card(x) for x in arrays):
                self.note(UPLOAD)
            host = [x for x in tensors_in(args[2:]) if not on_card(x)]
        # A tensor with no axes passes as a number, unless it is to hold the result.
        in_place = name.endswith("_") and not name.endswith("__")
        if any(x.ndim or (in_place and x is args[0]) for x in host):
            raise CardError(f"{name} was given tensors on the card and on the host")

    def _moved(self, tensor, *args, copy=False, **kwargs):
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        like = tensors_in(args) or ([tensor] if device is None else [])
        to_card = on_card(like[0]) if like else device == CARD
        if crosses := to_card != on_card(tensor):
            self._note_copy(tensor, non_blocking)
        moved = tensor.to(
            tensor.device if to_card or device is None else device,
            dtype or tensor.dtype,
            copy=copy or crosses,
            memory_format=layout or torch.preserve_format,
        )
        return put_on_card(moved) if to_card else moved

    def _note_copy(self, source, non_blocking):
        if on_card(source):
            self.note(DOWNLOAD)
        elif not (non_blocking and hasattr(source.untyped_storage(), "pinned")):
            self.note(UPLOAD)


class _ValueReads(TorchDispatchMode):
    """Sees the kernels of one call on the card, and notes those that the host must wait for."""

    def __init__(self, gpu, host):
        super().__init__()
        self.gpu, self.host = gpu, host

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        if kernel.__name__.startswith(("index.", "index_put")):  # only a mask has to be counted
            read = [x for x in tensors_in(args[1]) if x.dtype == torch.bool and on_card(x)]
        else:
            read = tensors_in(args[:1]) if READ_VALUES.intersection(kernel.tags) else []
        if any(all(x is not y for y in self.host) for x in read):
            self.gpu.note(WAIT)
        return kernel(*args, **kwargs or {})


@contextmanager
def pretend_gpu():
    """Yield the GPU, and stand in for the calls of torch that no mode sees."""
    group, generator = torch._C._group_tensors_by_device_and_dtype, torch.Generator

    class HostGenerator(generator):
        def __new__(cls, device=None):
            return generator()

    def grouped(*args):  # optimisers and clipping find their device in this way
        return {(x[0][0][0].device, dtype): x for (_, dtype), x in group(*args).items()}

    stand_ins = {
        "torch._C._group_tensors_by_device_and_dtype": grouped,
        "torch.Generator": HostGenerator,
        "torch.cuda.get_device_capability": lambda *_: (7, 0),
        "torch.cuda.get_rng_state": lambda *_: None,
        "torch.cuda.set_rng_state": lambda *_: None,
        "torch.cuda.mem_get_info": lambda *_: (2**33, 2**33),
        "torch.cuda.memory_allocated": lambda *_: 0,
        "torch.cuda.memory_reserved": lambda *_: 0,
    }
    with ExitStack() as stack:
        for target, stand_in in stand_ins.items():
            stack.enter_context(patch(target, stand_in))
        yield stack.enter_context(PretendGPU())
