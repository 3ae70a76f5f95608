"""The members of an ensemble: any networks in turn, or MLPs as stacked tensors.

Both take inputs [batch, *shape], or [members, batch, *shape] with ``shared=False``, and give
[members, batch, outputs]. Both store their weights under the same keys, a member at a time.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.products import affine


class Members(nn.ModuleList):
    """Runs any networks in turn, and stacks their outputs."""

    def forward(self, x: Tensor, shared: bool = True) -> Tensor:
        return torch.stack([member(x if shared else x[k]) for k, member in enumerate(self)])

    def clip_norm(self, limit: float) -> None:
        """Clip each member's gradient on its own."""
        for member in self:
            nn.utils.clip_grad_norm_(member.parameters(), limit)


class StackedLinear(nn.Module):
    """Applies one linear layer of every member: [members, inputs, batch] → [members, outputs, batch].

    An input [inputs, batch] is shared, and takes a single product for all the members. With fewer inputs than
    members, each input goes to an equal run of consecutive members.
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([layer.weight.detach() for layer in layers]))
        self.bias = nn.Parameter(torch.stack([layer.bias.detach() for layer in layers]))

    def forward(self, x: Tensor, rectify: bool) -> Tensor:
        if x.dim() == 3 and len(x) == len(self.weight):
            sums = affine(self.weight, x, self.bias.unsqueeze(2))
            return sums.relu_() if rectify else sums
        # Reshaped last, because autograd is slow to follow changes made to a view.
        groups = x.shape[:-2]
        sums = affine(self.weight.view(*groups, -1, x.shape[-2]), x, self.bias.view(*groups, -1, 1))
        return (sums.relu_() if rectify else sums).view(*self.bias.shape, -1)


class StackedMLP(nn.Module):
    """Runs MLPs of one shape together, with one batched product a layer."""

    def __init__(self, members: Sequence[Any]) -> None:
        super().__init__()
        self.size = len(members)
        depths = zip(*(member.layers for member in members), strict=True)
        self.layers = nn.ModuleList(StackedLinear(layers) for layers in depths)
        self.register_state_dict_post_hook(_split_by_member)
        self.register_load_state_dict_pre_hook(_stack_members)

    def forward(self, x: Tensor, shared: bool = True) -> Tensor:
        x = x.flatten(1 if shared else 2).mT
        for depth, layer in enumerate(self.layers, start=1):
            x = layer(x, rectify=depth < len(self.layers))
        return x.mT

    def last_member(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Run the last member alone, for its last layer's inputs [batch, width] and its outputs."""
        layers: Any = self.layers
        x = x.flatten(1)
        for layer in layers[:-1]:
            x = affine(x, layer.weight[-1].T, layer.bias[-1]).relu_()
        return x, affine(x, layers[-1].weight[-1].T, layers[-1].bias[-1])

    def clip_norm(self, limit: float) -> None:
        """Clip each member's gradient on its own, as ``clip_grad_norm_`` would."""
        gradients = [p.grad.view(self.size, -1) for p in self.parameters() if p.grad is not None]
        norms = torch.stack([gradient.norm(dim=1) for gradient in gradients]).norm(dim=0)
        factors = (limit / (norms + 1e-6)).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(factors[:, None])


def _split_by_member(stack: StackedMLP, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    for name, _ in stack.named_parameters():
        for k, values in enumerate(state.pop(prefix + name)):
            state[f"{prefix}{k}.{name}"] = values


def _stack_members(stack: StackedMLP, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, _parameter in stack.named_parameters():
        keys = [f"{prefix}{k}.{name}" for k in range(stack.size)]
        if all(key in state for key in keys):  # otherwise PyTorch reports what is missing
            state[prefix + name] = torch.stack([state.pop(key) for key in keys])
