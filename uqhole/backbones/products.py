"""Matrix products by the faster of the two libraries that PyTorch ships.

PyTorch sends float32 products to MKL, which does not use AVX-512 on AMD processors. oneDNN does,
and is up to twice as fast there. Everywhere else these functions are PyTorch's own.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

_CPU = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}  # newer versions'
ONEDNN_IS_FASTER = (
    torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and "AMD" in _CPU.get("cpu_name", "")
)
# Zen 4, which lacks this instruction, runs AVX-512 at half width. MKL's one call for a stack then wins.
_FULL_WIDTH = _CPU.get("avx512_vp2intersect", False)
# Multiply-adds below which oneDNN's cost per call outweighs its speed, for a matrix and for one of a stack.
SMALLEST_PRODUCT = {2: 6e6, 3: 12e6 if _FULL_WIDTH else math.inf}


def _suits_onednn(left: Tensor, columns: int) -> bool:
    return (
        ONEDNN_IS_FASTER
        and not torch.compiler.is_compiling()
        # oneDNN's operator has no rule for torch.func, nor for forward-mode derivatives.
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and left.shape[-2] * left.shape[-1] * columns >= SMALLEST_PRODUCT[left.dim()]
        and left.is_cpu
        and left.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


def _onednn_product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    if left.dim() == 3:
        products = left.new_empty(*left.shape[:2], right.shape[-1])
        for a, b, out in zip(left, right, products, strict=True):
            # The left operand is copied unless contiguous; turned round, the batch is, not the weights.
            out.copy_(_onednn_product(a, b) if a.is_contiguous() else _onednn_product(b.T, a.T).T)
        return products
    # Other strides than these two fall to a reference kernel that is a thousand times slower.
    if not (right.is_contiguous() or right.T.is_contiguous()):
        right = right.contiguous()
    return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right.T, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _onednn_product(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = ctx.saved_tensors
        for_left = product(gradient, right.mT) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return for_left, None
        # A gradient in its operand's own layout needs no copy afterwards.
        transposed = not right.is_contiguous()
        return for_left, product(gradient.mT, left).mT if transposed else product(left.mT, gradient)


def product(left: Tensor, right: Tensor) -> Tensor:
    """Compute ``left @ right``, for two matrices or two equal stacks of them."""
    if _suits_onednn(left, right.shape[-1]):
        return _Product.apply(left, right)
    return left.bmm(right) if left.dim() == 3 else left.mm(right)  # `@` would add five nodes to the graph


def product_into(out: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Compute ``product`` with no gradient, into ``out`` unless oneDNN allocates the result."""
    if _suits_onednn(left, right.shape[-1]):
        return _onednn_product(left, right)
    return (torch.bmm if left.dim() == 3 else torch.mm)(left, right, out=out)


def affine(left: Tensor, right: Tensor, offset: Tensor) -> Tensor:
    """Compute ``left @ right + offset``, in one operator where that is PyTorch's."""
    if _suits_onednn(left, right.shape[-1]):
        return _Product.apply(left, right).add_(offset)
    return offset.baddbmm(left, right) if left.dim() == 3 else offset.addmm(left, right)


class Linear(nn.Linear):
    """Works as ``nn.Linear``, with the faster product."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() != 2 or not _suits_onednn(input, self.out_features):
            return super().forward(input)
        if torch.is_grad_enabled():
            sums = product(input, self.weight.T)
            return sums if self.bias is None else sums + self.bias
        return _onednn_product(input, self.weight.T, self.bias)


def orthonormal(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Return Q and R of the QR decomposition, which Apple's GPUs lack in PyTorch 2.6."""
    basis, triangle = torch.linalg.qr(columns.cpu() if columns.is_mps else columns)
    return basis.to(columns.device), triangle.to(columns.device)
