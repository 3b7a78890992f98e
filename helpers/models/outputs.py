"""Finding the logits in whatever a model returns."""

import warnings
from collections.abc import Mapping

import torch
from torch import Tensor

from helpers.common.checks import InputError


def _unwrapped(output: object) -> Tensor:
    if isinstance(output, Tensor):
        return output
    named = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    if isinstance(named, Tensor):
        return named
    entries = output if isinstance(output, Mapping) else getattr(output, "__dict__", {})
    parts = output if isinstance(output, tuple | list) else entries.values()
    scores = [part for part in parts if isinstance(part, Tensor) and part.is_floating_point() and part.ndim in (1, 2)]
    if not scores or (len(scores) > 1 and parts is not output):
        found = type(output).__name__ + (f" of {', '.join(map(str, entries))}" if entries else "")
        raise InputError(f"The model must return a tensor of logits, alone, first or named 'logits', not a {found}.")
    widths = [part.shape[1] for part in scores if part.ndim == 2]
    if scores[0].ndim == 2 and any(1 < width < widths[0] for width in widths):
        message = f"Taking the model's first output, of {widths[0]} columns, as its logits."
        warnings.warn(f"{message} If those are features, return the logits first.", stacklevel=1)
    return scores[0]


def logits_of(output: object, count: int) -> Tensor:
    """The logits (count, classes) in a model's output for `count` images.

    They are the output itself, its entry or attribute `logits`, its only scores, or a tuple's first. One logit z stands
    for the two classes [0, z], whose softmax is its sigmoid.

    >>> logits_of({"features": torch.zeros(2, 8), "logits": torch.tensor([3.0, 4.0])}, 2).tolist()
    [[0.0, 3.0], [0.0, 4.0]]
    """
    logits = _unwrapped(output)
    if logits.ndim < 2 and count in (1, logits.numel()):  # a bare `squeeze()` also drops a batch of one
        logits = logits.reshape(count, -1)
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape == (count, 1) else logits
