"""A pretend CUDA or MPS device. Tensors are real CPU tensors whose storage carries a mark.

It enforces PyTorch's placement rules at the Python API, and runs the real numbers.
"""

import os
import platform
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from unittest import mock

import torch
from lightning.fabric.accelerators import MPSAccelerator
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, distributed
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
ACROSS = {"copy_", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "__set__", "backward"}
COLLECTIVES = ("all_gather", "all_gather_into_tensor", "all_reduce", "all_to_all", "broadcast", "gather")
COLLECTIVES += ("reduce", "reduce_scatter", "scatter", "send", "recv")
OF_OBJECTS = ("all_gather_object", "broadcast_object_list", "gather_object", "scatter_object_list")


def on(t):
    return getattr(t.untyped_storage(), "marked", False)


def lacks_on_mps(name, args, kwargs):
    """In the oldest PyTorch that uqhole supports."""
    full_range = name == "random_" and args[1:] == (-(2**63), None)
    return full_range or name in ("qr", "linalg_qr") or (name == "interpolate" and kwargs.get("antialias"))


class TF32(TorchFunctionMode):
    """Rounds the float32 operands of products to ten bits, as TF32 does, which Lightning advises."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if getattr(func, "__name__", "") in ("matmul", "__matmul__", "mm", "bmm"):
            args = [
                ((t.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(t.dtype)
                if t.dtype == torch.float32
                else t
                for t in args
            ]
        return func(*args, **kwargs or {})


class Pretend(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind, 0)

    def mark(self, out):
        for t in tree_leaves(out):
            if isinstance(t, Tensor):
                if self.device.type == "mps" and t.dtype == torch.float64:
                    raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
                t.untyped_storage().marked = True
        return out

    def move(self, t, there, dtype=None, copy=False):
        out = t.to(dtype or t.dtype, copy=copy or there != on(t))
        return self.mark(out) if there else out

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            what = getattr(func.__self__, "__name__", "")
            if what in ("device", "is_cpu", "is_cuda", "is_mps") and on(args[0]):
                return self.device if what == "device" else what == f"is_{self.device.type}"
        if name in ("device", "_parse_to", "untyped_storage", "__reduce_ex__"):
            return func(*args, **kwargs)
        if name == "cpu":
            return self.move(args[0], False)
        if name == "to":
            copy = kwargs.pop("copy", False)
            if len(args) > 1 and isinstance(args[1], Tensor):
                return self.move(args[0], on(args[1]), args[1].dtype, copy)
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs)
            return self.move(args[0], on(args[0]) if device is None else device.type != "cpu", dtype, copy)
        if name in ("numpy", "__array__") and on(args[0]):
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, Tensor)]
        there = any(map(on, tensors))
        if there and self.device.type == "mps" and lacks_on_mps(name, args, kwargs):
            raise NotImplementedError(f"{name} is not implemented for the MPS device in PyTorch 2.6")
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]).type != "cpu", CPU
            if there and kwargs.get("generator"):
                raise RuntimeError("Expected a device generator but found 'cpu'")
            out = func(*args, **kwargs)
            return (
                self.mark(out.clone() if any(out is t and not on(t) for t in tensors) else out)
                if there
                else out
            )
        if name in ("__getitem__", "__setitem__"):
            if not on(args[0]) and any(
                isinstance(t, Tensor) and on(t) and t.dim() for t in tree_leaves(args[1])
            ):
                raise RuntimeError(
                    "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
                )
            there = on(args[0])
        elif name in ACROSS:
            there = name != "__set__" and on(args[0]) if isinstance(args[0], Tensor) else False
        elif there and any(not on(t) and t.dim() for t in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        elif there and name.endswith("_") and not name.endswith("__") and not on(tensors[0]):
            raise RuntimeError(f"In-place {name} on a CPU tensor with a device operand")
        out = func(*args, **kwargs)
        return self.mark(out) if there else out


def as_nccl(name):
    """The collective, with NCCL's rules. A pickled device tensor would arrive on its sender's GPU."""
    collective = getattr(distributed, name)

    def checked(*args, **kwargs):
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, Tensor)]
        if name in OF_OBJECTS and any(map(on, tensors)):
            raise RuntimeError(f"{name} would unpickle a tensor onto another process's GPU")
        if name in COLLECTIVES and not all(map(on, tensors)):
            raise RuntimeError(f"No backend type associated with device type cpu, in {name}")
        if name in COLLECTIVES and not all(t.is_contiguous() for t in tensors):
            raise ValueError(f"Tensors must be contiguous, in {name}")
        return collective(*args, **kwargs)

    return mock.Mock(side_effect=checked)


@contextmanager
def process_group():
    """A group of one, which ``strategy="ddp"`` joins. DDP's wrapper is spared the GPU's streams."""
    with (
        TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo0" if platform.system() == "Darwin" else "lo"),
        mock.patch.object(DDPStrategy, "determine_ddp_device_ids", lambda self: None),
        mock.patch.object(DDPStrategy, "_register_ddp_hooks", lambda self: None),
    ):
        distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=0, world_size=1)
        try:
            yield
        finally:
            if distributed.is_initialized():
                distributed.destroy_process_group()


@contextmanager
def pretending(kind):
    nothing, module = lambda *a, **k: None, getattr(torch, kind)
    patches = {
        "get_rng_state": nothing,
        "set_rng_state": nothing,
        "manual_seed": nothing,
        "empty_cache": nothing,
    }
    with ExitStack() as stack:
        if kind == "cuda":
            patches |= {
                "device_count": lambda: 1,
                "set_device": nothing,
                "_lazy_init": nothing,
                "get_device_capability": lambda *a: (7, 5),
                "get_rng_state_all": list,
                "set_rng_state_all": nothing,
                "is_current_stream_capturing": lambda: False,
                "is_bf16_supported": lambda **k: True,
            }
            stack.enter_context(mock.patch("lightning.pytorch.accelerators.cuda._clear_cuda_memory"))
            for name in (*COLLECTIVES, *OF_OBJECTS):
                stack.enter_context(mock.patch.object(distributed, name, as_nccl(name)))
            for check in (name for name in dir(torch.optim.Optimizer) if "capture_health" in name):
                stack.enter_context(mock.patch.object(torch.optim.Optimizer, check, nothing))
        else:
            stack.enter_context(mock.patch.object(torch.backends.mps, "is_available", lambda: True))
            stack.enter_context(mock.patch.object(platform, "processor", lambda: "arm"))
        MPSAccelerator.is_available.cache_clear()
        stack.callback(MPSAccelerator.is_available.cache_clear)
        for name, value in patches.items():
            stack.enter_context(mock.patch.object(module, name, value))
        stack.enter_context(Pretend(kind))
        yield
