"""The 15 corruptions of CIFAR-10-C and Tiny-ImageNet-C (Hendrycks and Dietterich, 2019), for whole batches.

Each function takes floats in [0, 1], a host generator and its constants, and returns a new, unclipped batch.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from helpers.common.checks import InputError, check_channels, check_count, check_images, unknown
from helpers.common.draws import seeded
from helpers.data.corruptions import blur, digital, noise, weather
from helpers.data.corruptions.constants import CONSTANTS

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "gaussian_noise": noise.gaussian,
    "shot_noise": noise.shot,
    "impulse_noise": noise.impulse,
    "defocus_blur": blur.defocus,
    "glass_blur": blur.glass,
    "motion_blur": blur.motion,
    "zoom_blur": blur.zoom,
    "snow": weather.snow,
    "frost": weather.frost,
    "fog": weather.fog,
    "brightness": weather.brightness,
    "contrast": digital.contrast,
    "elastic_transform": digital.elastic,
    "pixelate": digital.pixelate,
    "jpeg_compression": digital.jpeg,
}
CORRUPTIONS = tuple(_FUNCTIONS)
SEVERITIES = (1, 2, 3, 4, 5)
_CHUNK_VALUES = 2**20  # keeps the temporaries in cache, and their size independent of the batch


class BorrowedConstantsWarning(UserWarning):
    """The images are neither 32 nor 64 px, the two sizes with published constants."""


def table_for(shape: tuple[int, ...]) -> int:
    return 32 if (shape[-2] + shape[-1]) / 2 <= 48 else 64


@torch.no_grad()
def corrupt(images: Tensor, name: str, severity: int = 3, seed: int = 0) -> Tensor:
    """A corrupted copy of a grey or colour batch, truncated to 8-bit levels as the benchmarks are.

    >>> import torch
    >>> from helpers import data
    >>> noisy = data.corrupt(torch.full((100, 3, 32, 32), 0.5), "gaussian_noise", severity=5)
    >>> round(float(noisy.std()), 2)
    0.1
    """
    check_images(images, values=not getattr(images, "is_meta", False))
    check_channels(images)
    if name not in CORRUPTIONS:
        raise unknown("corruption", name, CORRUPTIONS)
    severity = check_count("severity", severity, 1, 5)
    height, width = images.shape[2:]
    if min(height, width) < 8:
        raise InputError(f"Corruptions need images of at least 8 × 8, not {width} × {height}.")
    table = table_for(images.shape)
    if (height, width) != (table, table):
        message = f"No corruption constants are published for {width} × {height} images; using those for {table} px."
        warnings.warn(message, BorrowedConstantsWarning, stacklevel=3)
    constants = CONSTANTS[name][table][severity - 1]
    generator = seeded(check_count("seed", seed, 0), name, severity)
    result = images.new_empty(images.shape)
    chunk = max(1, _CHUNK_VALUES // images[0].numel())
    for source, target in zip(images.split(chunk), result.split(chunk), strict=True):
        corrupted = _FUNCTIONS[name](source.float().contiguous(), generator, *constants)
        # The 0.0001 keeps float32 rounding from truncating an untouched level to the one below.
        torch.div(corrupted.mul_(255).add_(1e-4).clamp_(0, 255).floor_(), 255, out=target)
    return result
