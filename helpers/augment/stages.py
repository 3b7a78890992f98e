"""An augmentation is a chain of stages, each of which works on a whole batch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from helpers.common.checks import InputError, check_channels, check_images
from helpers.common.draws import child

_CHUNK_VALUES = 3 * 2**18  # on a CPU, larger chunks fall out of the cache. A GPU takes all at once


@dataclass(frozen=True)
class Stage:
    label: str  # as tables show it; a stand-in says what it stands in for
    identity: str  # changes when its behaviour does: with its setting, or the content of a file that it reads
    transform: Callable  # (images, generator) → images, or (images, labels, generator) → both
    changes_labels: bool = False
    per_batch: bool = False  # it may draw once for a call, so it gets exactly one batch. Users' stages do


@dataclass(frozen=True)
class Augmentation:
    stages: tuple[Stage, ...]

    @property
    def changes_labels(self) -> bool:
        return any(stage.changes_labels for stage in self.stages)

    @property
    def per_batch(self) -> bool:
        return any(stage.per_batch for stage in self.stages)

    def __call__(self, images: Tensor, generator: Generator | None = None) -> Tensor:
        """An augmented copy of a grey or colour batch in [0, 1]."""
        if self.changes_labels:
            raise InputError("This augmentation changes labels too; call its with_labels(images, probabilities).")
        check_images(images, values=False)
        return self.with_labels(images, torch.empty(len(images)), generator)[0]

    @torch.no_grad()
    def with_labels(self, images: Tensor, labels: Tensor, generator: Generator | None = None) -> tuple[Tensor, Tensor]:
        """Augmented copies of a batch and of its labels, which are probabilities shaped (N, classes)."""
        check_images(images, values=getattr(images, "is_cpu", False))
        check_channels(images)
        if self.changes_labels and not (labels.ndim == 2 and labels.is_floating_point() and len(labels) == len(images)):
            raise InputError("Labels must be probabilities shaped (N, classes); use one_hot(labels, classes).float().")
        host = child(generator)
        new_images = images.new_empty(images.shape)
        new_labels = labels.clone()
        whole = self.per_batch or self.changes_labels or not images.is_cpu  # an image that is mixed needs partners
        chunk = len(images) if whole else max(1, _CHUNK_VALUES // images[0].numel())
        for start in range(0, len(images), chunk):
            rows = slice(start, start + chunk)
            part = images[rows].float().contiguous()
            for stage in self.stages:
                if stage.changes_labels:
                    part, new_labels[rows] = stage.transform(part, new_labels[rows], host)
                else:
                    part = stage.transform(part, host)
            new_images[rows] = part
        return new_images, new_labels
