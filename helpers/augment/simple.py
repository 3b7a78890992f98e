"""The augmentations that take a few lines each."""

import math

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from helpers.common.draws import in_ball, onto, per_image, uniform
from helpers.common.pixels import windows


def crop_and_flip(images: Tensor, generator: Generator, flip: bool) -> Tensor:
    """Shift by up to an eighth of the side, filling with black, and mirror half the images if `flip`."""
    padding = min(images.shape[2:]) // 8
    top, left = torch.randint(2 * padding + 1, (2, len(images)), generator=generator)
    images = windows(F.pad(images, (padding,) * 4), images.shape[2:], top, left)
    if flip:
        rows = onto((uniform(len(images), 0, 1, generator) < 0.5).nonzero()[:, 0], images)
        images.index_copy_(0, rows, images.index_select(0, rows).flip(3))
    return images


def cutout(images: Tensor, generator: Generator, side: float | None = None) -> Tensor:
    """Cover a square, by default half as wide as the image, with the grey that the networks normalise to zero."""
    side = int(min(images.shape[2:]) // 2 if side is None else side)
    starts = (torch.randint(n, (len(images), 1), generator=generator) - side // 2 for n in images.shape[2:])
    offsets = (torch.arange(n) - start for n, start in zip(images.shape[2:], starts, strict=True))
    rows, columns = (onto(((offset >= 0) & (offset < side)).float(), images) for offset in offsets)
    return images.lerp(images.new_full((), 0.5), rows[:, None, :, None] * columns[:, None, None, :])


def default_radius(values: int) -> float:
    """0.05 for each of an image's values."""
    return 0.05 * math.sqrt(values)


def ball(images: Tensor, generator: Generator, radius: float | None = None) -> Tensor:
    """Uniform noise in an L2 ball. It is not clipped, so that it meets Assumption 1."""
    radius = default_radius(images[0].numel()) if radius is None else radius
    return in_ball(images, radius, generator).add_(images)


def convolve_each(images: Tensor, kernels: Tensor) -> Tensor:
    """Image i filtered by its own kernels[i] (C, C, k, k), with zero padding."""
    count, channels = images.shape[:2]
    # Depthwise convolution is several times faster than one with groups of three channels.
    planes = images[:, None].expand(-1, channels, -1, -1, -1).reshape(1, -1, *images.shape[2:])
    filtered = F.conv2d(planes, kernels.flatten(0, 2)[:, None], padding="same", groups=planes.shape[1])
    return filtered.view(count, channels, *images.shape[1:]).sum(2)


def randconv(images: Tensor, generator: Generator) -> Tensor:
    """RandConv (Xu et al., 2021): blend each image with a random 1, 3, 5 or 7 px convolution of itself."""
    count, channels = images.shape[:2]
    reach = torch.randint(4, (count, 1, 1, 1, 1), generator=generator)
    distance = (torch.arange(7) - 3).abs()
    kernels = torch.randn(count, channels, channels, 7, 7, generator=generator)
    kernels *= (distance.maximum(distance[:, None]) <= reach) / (2 * reach + 1) / math.sqrt(channels)
    filtered = convolve_each(images - 0.5, onto(kernels, images)).add_(0.5)
    return filtered.lerp_(images, per_image(uniform(count, 0, 1, generator), images)).clamp_(0, 1)
