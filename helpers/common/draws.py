"""Seeded random draws for batched image code.

Choices are drawn on the host, so grouping a batch by choice never waits for a GPU. Only fields as large as the
images are drawn on the device.
"""

import hashlib
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Generator, Tensor


def seed_for(*purpose: object) -> int:
    """Unrelated seeds for unrelated purposes, such as `seed_for(3, "order", epoch)`."""
    return int.from_bytes(hashlib.sha256(repr(purpose).encode()).digest()[:7])


def seeded(*purpose: object) -> Generator:
    return Generator().manual_seed(seed_for(*purpose))


def _own_generators(device: torch.device | None) -> list[Generator]:
    if device and device.type == "cuda":
        return [torch.cuda.default_generators[device.index]]
    return [torch.mps._get_default_mps_generator()] if device and device.type == "mps" else []


@contextmanager
def seeding_torch(*purpose: object, device: torch.device | None = None) -> Iterator[None]:
    """For code that draws from the global generators: torch's on the host and on `device`, Python's and NumPy's.

    The caller's states return.
    """
    seed = seed_for(*purpose)
    states = {generator: generator.get_state() for generator in (torch.default_generator, *_own_generators(device))}
    pythons = random.getstate()
    numpys = np.random.get_state(legacy=False)
    try:
        for generator in states:
            generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed >> 24)  # torch's is the same generator, and takes the low 32 bits
        yield
    finally:
        for generator, state in states.items():
            generator.set_state(state)
        random.setstate(pythons)
        np.random.set_state(numpys)


def child(generator: Generator | None, device: torch.device | str = "cpu") -> Generator:
    """A new generator on `device`, seeded from `generator` (by default, torch's own)."""
    source = generator.device if generator is not None else "cpu"
    return Generator(device).manual_seed(int(torch.randint(2**62, (), generator=generator, device=source)))


def onto(draw: Tensor, images: Tensor) -> Tensor:
    """A copy from pageable memory may make the host wait for CUDA's queue; one from pinned memory never does."""
    if images.is_cuda and draw.is_cpu:
        return draw.contiguous().pin_memory().to(images.device, non_blocking=True)
    return draw.to(images.device)


def per_image(draw: Tensor, images: Tensor) -> Tensor:
    """One host value for each image, shaped to broadcast over the batch."""
    return onto(draw, images).view(-1, 1, 1, 1)


def uniform(shape: int | tuple[int, ...], low: float, high: float, generator: Generator) -> Tensor:
    return torch.empty(shape).uniform_(low, high, generator=generator)


def signs(shape: tuple[int, ...], generator: Generator) -> Tensor:
    return torch.randint(2, shape, generator=generator) * 2.0 - 1


def integers_like(images: Tensor, bits: int, generator: Generator) -> Tensor:
    """Uniform int32 values below 2**bits, one for each value of `images` and on its device."""
    if images.device.type != "cpu":
        source = None if images.is_meta else child(generator, images.device)
        return images.new_empty(images.shape, dtype=torch.int32).random_(2**bits, generator=source)
    # NumPy's raw stream is about ten times faster than torch's Mersenne Twister.
    raw = np.random.SFC64(child(generator).initial_seed()).random_raw((images.numel() + 1) // 2)
    return torch.from_numpy(raw.view(np.int32)[: images.numel()]).view(images.shape).bitwise_and_(2**bits - 1)


def symmetric_like(images: Tensor, generator: Generator) -> Tensor:
    """Uniform on (−1, 1), ends excluded."""
    return integers_like(images, 23, generator).float().sub_(2**22 - 0.5).mul_(2**-22)


def normal_like(images: Tensor, generator: Generator) -> Tensor:
    return symmetric_like(images, generator).erfinv_().mul_(math.sqrt(2))


def in_ball(images: Tensor, radius: float, generator: Generator) -> Tensor:
    """For each item of a batch, a point drawn uniformly from the L2 ball about the origin."""
    noise = normal_like(images, generator).flatten(1)
    length = radius * onto(uniform((len(images), 1), 0, 1, generator), images) ** (1 / noise.shape[1])
    return noise.mul_(length / noise.norm(dim=1, keepdim=True)).view(images.shape)
