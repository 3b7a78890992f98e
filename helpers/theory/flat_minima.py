"""Theorem 3: a margin in the inputs is a flat region in the weights."""

import math

import torch
from torch import Tensor

from helpers.common.checks import InputError
from helpers.theory.linear import margins, model_and_inputs, row_gaps


def flat_radius(theta: Tensor, inputs: Tensor, labels: Tensor) -> float:
    """b = min m_ij / (√2‖x_i‖): the Frobenius distance from θ to the nearest weights that misclassify an example.

    θ must classify every example correctly. For a bias, append a constant 1 to each input.

    >>> import torch
    >>> from helpers import theory
    >>> round(theory.flat_radius(torch.tensor([[1.0], [-1.0]]), torch.tensor([[1.0], [-1.0]]), torch.tensor([0, 1])), 3)
    1.414
    """
    theta, inputs = model_and_inputs(theta, inputs)
    closest = margins(theta, inputs, labels).amin(1)
    if wrong := int((closest < 0).sum()):
        raise InputError(f"theta misclassifies {wrong} of {len(inputs)} examples, but b needs zero training error.")
    return float((closest / (math.sqrt(2) * inputs.norm(dim=1))).nan_to_num(0).min())


def boundary_distances(theta: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
    """m_ij / ‖w_y − w_j‖: the signed distance from example i to its boundary with class j."""
    return (margins(theta, inputs, labels) / row_gaps(theta)[labels]).nan_to_num(0, posinf=torch.inf)


def clear_radius(theta: Tensor, inputs: Tensor, labels: Tensor) -> float:
    """γ_max: the radius of the largest balls about the inputs that hold no error."""
    return max(0.0, float(boundary_distances(theta, inputs, labels).min()))


def flat_radius_bound(theta: Tensor, inputs: Tensor, gamma: float) -> float:
    """γ · min‖w_j − w_k‖ / (√2 R), which b is at least whenever γ ≤ γ_max."""
    return gamma * float(torch.pdist(theta).min() / (math.sqrt(2) * inputs.norm(dim=1).max()))
