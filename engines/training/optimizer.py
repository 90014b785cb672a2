"""Muon for the hidden weight matrices and AdamW for the other parameters, behind one learning rate.

`torch.optim.Muon` accepts no convolution kernels, and computes in bfloat16, which is slow on most CPUs.
"""

from typing import Any

import torch
from torch import Tensor, nn

MIN_MUON_CHANNELS = 16
MOMENTUM = 0.95
WEIGHT_DECAY = 0.04
MAX_GRADIENT_NORM = 2.0
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 5


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class HybridOptimizer:
    def __init__(self, network: nn.Module) -> None:
        self._parameters = list(network.parameters())
        self._momenta = {
            parameter: torch.zeros_like(parameter)
            for parameter in self._parameters
            if parameter.ndim > 1 and min(parameter.shape[:2]) >= MIN_MUON_CHANNELS
        }
        adamw_parameters = [parameter for parameter in self._parameters if parameter not in self._momenta]
        self._adamw = torch.optim.AdamW(adamw_parameters, weight_decay=0, fused=True)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        for parameter, momentum in self._momenta.items():
            assert parameter.grad is not None
            momentum.lerp_(parameter.grad, 1 - MOMENTUM)
            direction = _orthogonalize_matrix(parameter.grad.lerp(momentum, MOMENTUM).flatten(1))
            update = direction.reshape(parameter.shape) * (0.2 * max(direction.shape) ** 0.5)  # AdamW's RMS
            parameter.sub_(torch.add(update, parameter, alpha=WEIGHT_DECAY), alpha=learning_rate)
        self._adamw.param_groups[0]["lr"] = learning_rate
        self._adamw.step()

    def state_dict(self) -> dict[str, Any]:
        return {"momenta": list(self._momenta.values()), "adamw": self._adamw.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for momentum, saved_momentum in zip(self._momenta.values(), state["momenta"], strict=True):
            momentum.copy_(saved_momentum)
        self._adamw.load_state_dict(state["adamw"])
