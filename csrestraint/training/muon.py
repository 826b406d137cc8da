"""Muon (Jordan et al., 2024) for stacks of matrices; torch's own takes one matrix a parameter."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
# A quintic that pushes every singular value toward one.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """(members, rows, columns) with the singular values brought near one."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised steps, sized so that AdamW's learning rates carry over."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - _MOMENTUM)
                step = _orthogonalise(weight.grad.lerp(velocity, _MOMENTUM))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(step, alpha=0.2 * group["lr"] * max(weight.shape[1:]) ** 0.5)
