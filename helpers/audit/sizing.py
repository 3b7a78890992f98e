"""Each model sees the pictures as its owner gives them to it: through timm's transform, or at its training size."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms import Compose

from helpers.data.dataset import Dataset

Load = Callable[..., Dataset]  # `data.load`, less its source


class _NotAllSmall(Exception):
    pass


@dataclass
class _Small:
    """A transform that changes nothing, and stops at the first picture that is large or of a second size."""

    limit: tuple[int, int]
    size: tuple[int, int] | None = None

    def __call__(self, picture: Image.Image) -> Image.Image:
        height, width = size = picture.size[::-1]
        self.size = self.size or size
        if size != self.size or size == self.limit or height > self.limit[0] or width > self.limit[1]:
            raise _NotAllSmall
        return picture


class AsInTimm(nn.Module):
    """timm's evaluation transform on tensors. Images of the model's own size are only normalised."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: dict) -> None:
        from timm.data import create_transform

        super().__init__()
        self.size = tuple(config["input_size"][1:])
        self.register_buffer("mean", torch.tensor(config["mean"]).view(-1, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(config["std"]).view(-1, 1, 1), persistent=False)
        self.on_pictures, self.on_centred = (Compose(create_transform(**config).transforms[:2]) for _ in range(2))
        self.on_centred.transforms[1].fill = 0  # a border has the mean's colour

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != self.size:
            images = self.on_centred(images - self.mean) + self.mean
            # Pillow clips what a filter overshoots. The gradient passes, or attacks would stall on black and white.
            images = images + (images.clamp(0, 1) - images).detach()
        return (images - self.mean) / self.deviation

    def suited(self, load: Load) -> Dataset:
        """Small pictures of one size stay so, to be corrupted and attacked as they are."""
        try:
            return load(transform=_Small(self.size))
        except _NotAllSmall:
            return load(transform=self.on_pictures)


class AsTrained(nn.Module):
    """A stored run's size, from what the store remembers of it."""

    def __init__(self, names: dict) -> None:
        super().__init__()
        self.side = int(names["columns"]["image_size"])
        self.source, self.size, self.max_size = names.get("images", ("", None, self.side))

    def forward(self, images: Tensor) -> Tensor:
        if max(images.shape[2:]) == self.side:
            return images
        return F.interpolate(images, (self.side, self.side), mode="bilinear", antialias=True)

    def suited(self, load: Load) -> Dataset:
        as_in_study = load(size=self.size, max_size=self.max_size)
        return as_in_study if max(as_in_study.shape[1:]) == self.side else load(size=self.side)
