"""Muon (Jordan et al., 2024): momentum that is made orthogonal before each step.

torch has one, but it works on one matrix at a time and in bf16, which most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
RATE_FACTOR = 2.0  # over the rate that AdamW gets
_LIKE_ADAM = 0.2  # the root mean square of AdamW's usual update
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor]) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": alike} for alike in by_shape.values()]
        super().__init__(groups, {"lr": 0.0, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices, rate = group["params"], RATE_FACTOR * group["lr"]
            gradients, state = torch.stack([m.grad for m in matrices]), self.state[matrices[0]]
            state["momentum"] = gradients + MOMENTUM * state.get("momentum", 0)
            updates = orthogonal(gradients + MOMENTUM * state["momentum"])
            size = _LIKE_ADAM * max(updates.shape[1:]) ** 0.5
            torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            torch._foreach_add_(matrices, list(updates), alpha=-rate * size)


def orthogonal(matrices: Tensor) -> Tensor:
    """(matrices, rows, columns), with all their singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonal(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
