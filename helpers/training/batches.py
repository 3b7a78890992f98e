"""Training batches. Each is a function of the seed and its step alone, so training can resume anywhere."""

import functools
import math

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from helpers.augment.simple import crop_and_flip
from helpers.augment.stages import Augmentation
from helpers.common.draws import onto, seeded
from helpers.data.dataset import Split, joined

_CHUNK_VALUES = 3 * 2**19  # batches are prepared several at a time, to spread the cost of small operations


def clean_count(size: int, augmented_share: float) -> int:
    """How many of a batch's images, the first ones, stay as they are."""
    return math.floor(round(size * (1 - augmented_share), 6))


class Batches:
    """The last `augmented_share` of each batch is augmented. With `views` there is no share: the whole batch comes
    clean, and then augmented that many times.

    Labels are class indices, or probabilities if the augmentation changes them.
    """

    def __init__(
        self,
        sources: list[Split],
        augmentation: Augmentation,
        *,
        batch_size: int,
        flip: bool,
        crop: bool = True,
        views: int = 0,
        augmented_share: float = 0.5,
        seed: int,
        device: torch.device,
        classes: int = -1,
    ) -> None:
        everything = sources[0] if len(sources) == 1 else joined(sources)
        self.pixels = everything.pixels.to(device)
        self.labels = everything.labels.to(device)
        if augmentation.changes_labels:
            self.labels = F.one_hot(everything.labels, classes).float().to(device)
        self.sizes = [len(source) for source in sources]
        self.size = batch_size * len(sources) if len(sources) > 1 else min(batch_size, len(everything))
        self.augmentation = augmentation
        self.flip = flip
        self.crop = crop  # and without it, no flip either
        self.views = views
        self.clean = clean_count(self.size, augmented_share)
        self.seed = seed
        self.steps_per_epoch = max(1, len(everything) // self.size)
        values = _CHUNK_VALUES if device.type == "cpu" else 16 * _CHUNK_VALUES
        self._span = max(1, values // (self.size * self.pixels[0].numel()))
        self._order = functools.lru_cache(maxsize=1)(self._shuffle)
        self._chunk = functools.lru_cache(maxsize=1)(self._prepare)

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        chunk, place = divmod(step, self._span)
        images, labels = (each[place : place + 1] for each in self._chunk(chunk))
        if self.augmentation.per_batch:
            images, labels = self._augment(images.clone(), labels.clone(), seeded(self.seed, "batch", step))
        return images[0], labels[0]

    def _shuffle(self, epoch: int) -> Tensor:
        """Rows for each step of an epoch. Several sources are sampled equally, with replacement, as in DomainBed."""
        generator = seeded(self.seed, "order", epoch)
        shape = (self.steps_per_epoch, self.size // len(self.sizes))
        if len(self.sizes) == 1:
            return torch.randperm(self.sizes[0], generator=generator)[: shape[0] * shape[1]].view(shape)
        draws = [torch.randint(n, shape, generator=generator) + sum(self.sizes[:i]) for i, n in enumerate(self.sizes)]
        return torch.stack(draws, 2).flatten(1)

    def _prepare(self, chunk: int) -> tuple[Tensor, Tensor]:
        places = (divmod(chunk * self._span + step, self.steps_per_epoch) for step in range(self._span))
        rows = onto(torch.cat([self._order(epoch)[step] for epoch, step in places]), self.pixels)
        generator = seeded(self.seed, "augmentation", chunk)
        pixels = self.pixels.index_select(0, rows)
        if self.crop:
            pixels = crop_and_flip(pixels, generator, self.flip)
        images = pixels.float().div_(255).unflatten(0, (self._span, self.size))
        labels = self.labels[rows].unflatten(0, (self._span, self.size))
        return (images, labels) if self.augmentation.per_batch else self._augment(images, labels, generator)

    def _augment(self, images: Tensor, labels: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
        """For a stack of batches, which it may overwrite."""
        if self.views:
            return torch.cat([images, *self._views(images, labels, generator)], 1), labels
        if self.clean < self.size:
            part = slice(self.clean, None)
            images[:, part], labels[:, part] = self._augmented(images[:, part], labels[:, part], generator)
        return images, labels

    def _views(self, images: Tensor, labels: Tensor, generator: Generator) -> list[Tensor]:
        if images.is_cpu or self.augmentation.per_batch:
            return [self._augmented(images, labels, generator)[0] for _ in range(self.views)]
        return [self._augmented(torch.cat([images] * self.views, 1), torch.cat([labels] * self.views, 1), generator)[0]]

    def _augmented(self, images: Tensor, labels: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
        mixed, targets = self.augmentation.with_labels(images.flatten(0, 1), labels.flatten(0, 1), generator)
        return mixed.view(images.shape), targets.view(labels.shape)
