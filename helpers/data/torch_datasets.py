"""A DataLoader or whatever one takes, read once into memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from helpers.common.checks import InputError
from helpers.common.terminal import progress
from helpers.data.dataset import Dataset, assemble
from helpers.data.image_files import Sizing, check_memory, flattened, is_deep, stacked
from helpers.data.labels import MOST_CLASSES, indexed, one_each
from helpers.data.levels import integer_white, to_bytes
from helpers.data.wrappers import LABEL_KEYS, class_names, items

IMAGE_KEYS = ("image", "img", "pixel_values")


def _array(value: Any) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()  # NumPy has no bfloat16
    return np.array(value)  # a copy, since a data set may reuse its buffer


def _examples(source: Any, name: str) -> Iterator[tuple[Any, np.ndarray]]:
    for item, renumbering in progress(items(source), desc="Reading images", unit=""):
        if isinstance(item, Mapping):
            item = [part for keys in (IMAGE_KEYS, LABEL_KEYS) for part in [item[k] for k in keys if k in item][:1]]
        label = one_each(_array(item[1])[None], 1) if isinstance(item, tuple | list) and len(item) > 1 else None
        if label is None:
            raise InputError(f"Each item of {name} must be one image and its label, as a pair or by those names.")
        if renumbering and label.dtype.kind != "U" and label[0] != -1:
            if label[0] not in renumbering:
                raise InputError(f"A part of {name} names {len(renumbering)} classes, but has the label {label[0]}.")
            label = np.array([renumbering[label[0]]])
        yield item[0], label


def _plain(image: Any, name: str) -> Image.Image | np.ndarray:
    """An 8-bit picture, or else integers (H, W[, C]) whose depth is not known until all have been seen."""
    if isinstance(image, Image.Image) and not is_deep(image):
        return flattened(image)
    values = _array(image)
    if values.ndim == 3 and values.shape[2] not in (1, 3) and values.shape[0] in (1, 3):
        values = values.transpose(1, 2, 0)
    if (
        values.ndim < 2
        or values.shape[2:] not in ((), (1,), (3,))
        or not values.size
        or values.dtype.kind not in "buif"
    ):
        raise InputError(
            f"The images of {name} must be PIL images, or numbers shaped (H, W), (H, W, C) or (C, H, W) "
            f"with C = 1 or 3, not {type(image).__name__} shaped {values.shape}."
        )
    if values.shape[2:] == (1,):
        values = values[..., 0]
    if values.dtype != np.uint8 and values.dtype.kind != "f":
        return values
    try:
        return Image.fromarray(to_bytes(values, f"an image of {name}"))
    except InputError as error:
        raise InputError(f"{error} Leave Normalize out of its transform.") from error


def read_torch_dataset(source: Any, sizing: Sizing) -> Dataset:
    name = type(source).__name__
    images = []
    labels = []
    size = 0
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # random transforms then give the same images every time
        for image, label in _examples(source, name):
            plain = _plain(image, name)
            images.append(sizing.apply(plain) if isinstance(plain, Image.Image) else plain)  # large ones shrink at once
            labels.append(label)
            size += np.asarray(images[-1]).nbytes
            if len(images) % 100 == 0:
                check_memory(f"The first {len(images):,} images of {name}", size)
    if not images:
        raise InputError(f"{name} has no images.")
    white = integer_white(max((int(image.max()) for image in images if isinstance(image, np.ndarray)), default=0))
    pictures = [
        sizing.apply(Image.fromarray(to_bytes(image, f"an image of {name}", white)))
        if isinstance(image, np.ndarray)
        else image
        for image in images
    ]
    grey = all(picture.mode == "L" for picture in pictures)
    pixels = stacked(pictures, [picture.size[::-1] for picture in pictures], grey, replace(sizing, transform=None))
    answers = np.concatenate(labels)
    names = class_names(source)
    if names is None and answers.dtype.kind in "ui" and answers.max() < MOST_CLASSES:
        names = list(range(int(answers.max()) + 1))  # in torch, a label is the index of a model's output
    classes, parts = indexed(name, {"all": (pixels, answers)}, None if names is None else np.array(names))
    return assemble(name, f"a torch Dataset, {name}", classes, parts)
