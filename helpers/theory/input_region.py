"""Theorem 1: a ball of weights is an ellipsoid of inputs."""

import torch
from torch import Tensor

from helpers.common.checks import InputError, check_number
from helpers.theory.linear import centred, model_and_inputs, spectrum


def input_semi_axes(theta: Tensor, x: Tensor, gamma: float, *, softmax: bool = False) -> Tensor:
    """The semi-axes γ‖x‖/σ_i, ascending, of the input changes that match the weight changes ‖Δ‖_F ≤ γ.

    They lie along θ's right singular vectors. With `softmax`, logits need only match up to a constant, and the
    c − 1 singular values of the centred weights take the place of θ's.

    >>> import torch
    >>> from helpers import theory
    >>> theory.input_semi_axes(torch.tensor([[2.0]]), torch.tensor([1.0]), 0.1).tolist()
    [0.05]
    """
    theta, x = model_and_inputs(theta, x, dimensions=1)
    gamma = check_number("gamma", gamma)
    values = spectrum(theta, softmax)
    if values[-1] == 0:
        raise InputError(
            f"theta has rank {int((values > 0).sum())} but needs rank {len(values)}: "
            "some weight changes match no input change."
            + ("" if softmax else " For softmax regression, whose rows sum to zero, pass softmax=True.")
        )
    if not x.any():
        raise InputError("x must not be zero: no weight change has any effect there.")
    return gamma * x.norm() / values


def to_input(theta: Tensor, x: Tensor, changes: Tensor, *, softmax: bool = False) -> Tensor:
    """δ = θ⁺Δx: the shortest input change that matches each weight change in `changes` (K, c, n)."""
    return changes @ x @ torch.linalg.pinv(centred(theta) if softmax else theta, rtol=1e-10).T
