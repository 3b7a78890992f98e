"""torchvision's transforms on a batch, with a draw for each image. They are known by name: it is slow to import."""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn


def _parts(transform: Callable) -> list[Callable]:
    """What a container such as Compose or RandomChoice holds."""
    if type(transform) is nn.Sequential:
        return list(transform)
    return list(getattr(transform, "transforms", ())) if _classes(transform) else []


def _classes(transform: Callable) -> set[str]:
    return {kind.__name__ for kind in type(transform).__mro__ if kind.__module__.startswith("torchvision.transforms")}


def _is_torchvisions(transform: Callable) -> bool:
    return bool(_classes(transform)) or any(map(_is_torchvisions, _parts(transform)))


def _mixes(transform: Callable) -> bool:
    return bool(_classes(transform) & {"MixUp", "CutMix"}) or any(map(_mixes, _parts(transform)))


def _each_image(transform: Callable, images: Tensor) -> Tensor:
    """Given a batch, torchvision would make one draw for all of it."""
    return torch.stack([transform(image) for image in images])


def _on_pairs(transform: Callable) -> Callable:
    """Takes and returns (images, labels). MixUp, CutMix and what holds them see the batch, and the rest each image."""
    from torchvision.transforms.v2 import Compose

    if not _mixes(transform):
        return lambda pair: (_each_image(transform, pair[0]), pair[1])
    parts = list(map(_on_pairs, _parts(transform)))
    if type(transform) is nn.Sequential:
        return Compose(parts)
    transform = copy.copy(transform)
    vars(transform)["transforms"] = parts  # plain assignment could not replace a ModuleList
    return transform


def for_batches(code: Callable) -> Callable:
    """A function of images, or of images and labels. Anything that is not torchvision's is one already."""
    if _mixes(code):
        on_pairs = _on_pairs(code)
        return lambda images, labels: on_pairs((images, labels))
    return partial(_each_image, code) if _is_torchvisions(code) else code
