"""Theorem 2: a ball of inputs contains the effect of a ball of weights."""

import torch
from torch import Tensor

from helpers.common.checks import InputError, check_number
from helpers.theory.linear import centred, model_and_inputs, spectrum


def parameter_radius(theta: Tensor, inputs: Tensor, gamma: float, *, softmax: bool = False) -> float:
    """γσ_c/R: every weight change up to this norm is matched, at each input, by an input change of at most γ.

    R is the largest norm among `inputs` (N, n). The radius is 0 when θ's rank is below c (c − 1 under `softmax`).

    >>> import torch
    >>> from helpers import theory
    >>> theory.parameter_radius(2 * torch.eye(2), torch.tensor([[1.0, 0.0]]), 1.0)
    2.0
    """
    theta, inputs = model_and_inputs(theta, inputs)
    if not inputs.any():
        raise InputError("inputs must not all be zero: no weight change has any effect there.")
    return check_number("gamma", gamma) * float(spectrum(theta, softmax)[-1] / inputs.norm(dim=1).max())


def hardest_change(theta: Tensor, inputs: Tensor, *, softmax: bool = False) -> Tensor:
    """The unit weight change u_min x_maxᵀ/R, which needs the longest input change."""
    weakest = torch.linalg.svd(centred(theta) if softmax else theta, full_matrices=False).U[:, len(theta) - 1 - softmax]
    longest = inputs[inputs.norm(dim=1).argmax()]
    return torch.outer(weakest, longest / longest.norm())
