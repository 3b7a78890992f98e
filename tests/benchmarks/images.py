"""Augmentation, training and corruption."""

import warnings
from contextlib import nullcontext
from functools import partial

import pandas as pd
import torch
from torch.nn import functional as F
from torch.utils.data import DataLoader

from helpers import augment, data, measure, models
from helpers.data.dataset import Split
from helpers.models.layout import in_fastest_layout
from helpers.models.shortcuts import shortcuts
from helpers.training.hardware import find_precision
from tests.benchmarks.measures import chosen_model
from tests.benchmarks.peers import PEERS, Transformed, stock_transform
from tests.benchmarks.timing import best_seconds, line, threads
from tests.data import oracle
from tests.support import photographs, to_pillow, trainer

LAYOUTS = (torch.contiguous_format, torch.channels_last)
RATES = "{:,.0f} and {:,.0f} images/s"


def one_by_one(transform, images):
    return [transform(image) for image in images]


def augmentations(options):
    count = 400 if options.tiny else 40_000
    pixels = photographs(count)
    images = pixels / 255
    batch = images[:1024]
    few = pixels[: len(batch) // 4]
    forms = list(few), list(map(to_pillow, few))
    with threads(1):
        for (name, peer), target in zip(PEERS.items(), ("20×", "8×"), strict=True):
            method = augment.get(name)
            peers = (partial(one_by_one, peer, form) for form in forms)
            ours, *theirs = best_seconds(partial(method, batch), *peers, rounds=1 if options.tiny else 15)
            rates = len(batch) / ours, len(few) / min(theirs)
            yield line(f"{name}, against torchvision", rates[0] / rates[1], target, RATES.format(*rates))
            usual, large = best_seconds(partial(method, images[: count // 10]), partial(method, images))
            yield line(f"{name}, time for ten times the images", large / usual, "≈ 10×")


def stock_epoch(split, method, layout, workers):
    loader = DataLoader(
        Transformed(split, stock_transform(method)),
        128,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    model = models.build("small", 3, 10).to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, nesterov=True, weight_decay=5e-4)

    def epoch():
        for images, labels in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()

    return epoch


def epochs(options):
    count = 128 if options.tiny else 4096
    rounds = 1 if options.tiny else 3
    split = Split(photographs(count), torch.arange(count) % 10)
    bfloat16 = find_precision("auto", torch.device("cpu")) == "bfloat16"

    def our_epoch(method, fixed=False):
        loop = trainer(models.build("small", 3, 10), split, method, 10**6, batch_size=128, bfloat16=bfloat16)
        batch = loop.batches[0]
        return lambda: [loop.step(*(batch if fixed else loop.batches[loop.done])) for _ in range(count // 128)]

    for method, targets in (("augmix", ("1.8×", "3×")), ("erm", ("1×", "2×"))):
        stock = [stock_epoch(split, method, layout, workers) for layout in LAYOUTS for workers in (0, 1, 2)]
        ours, *theirs = best_seconds(our_epoch(method), *stock, rounds=rounds)
        plain, tuned = min(theirs[:3]), min(theirs[3:])
        detail = RATES.format(count / ours, count / plain) + f", bfloat16 {'on' if bfloat16 else 'absent'}"
        yield line(f"epoch with {method}, against a DataLoader", plain / ours, targets[bfloat16], detail)
        yield line(f"epoch with {method}, against a DataLoader and channels-last", tuned / ours, "none")
    methods = ("erm", "augmix", "pixmix", "randaugment", "randconv", "cutout", "ball")
    bare, *times = best_seconds(our_epoch("erm", fixed=True), *map(our_epoch, methods), rounds=2 * rounds - 1)
    for method, seconds in zip(methods, times, strict=True):
        yield line(f"epoch with {method}, against the bare step", bare / seconds, "0.8×")


def wide_step(options):
    """The recorded study's network and batch for PACS."""
    images = torch.rand(24, 3, *[32 if options.tiny else 128] * 2)
    model = in_fastest_layout(models.build("resnet18.tv_in1k", 3, 7, pretrained=False), images[:2])

    def step(context):
        with context(images):
            logits = model(images)
        logits.square().mean().backward()

    contenders = partial(step, shortcuts), partial(step, nullcontext)
    with threads(1):
        ours, theirs = best_seconds(*contenders, rounds=1 if options.tiny else 5)
    yield line("a ResNet-18's gradient, against channels-last", theirs / ours, "none", f"{ours:.2f} and {theirs:.2f} s")


def corruptions(options):
    count = 40 if options.tiny else 40_000
    pixels = photographs(count)
    images = pixels / 255
    batch = images[:1000]
    few = pixels[: len(batch) // 20]

    def all_75(corrupt, images):
        for name in data.CORRUPTIONS:
            for severity in range(1, 6):
                corrupt(images, name, severity)

    with threads(1), warnings.catch_warnings(action="ignore"):
        contenders = partial(all_75, data.corrupt, batch), partial(all_75, oracle.corrupt, few)
        ours, theirs = best_seconds(*contenders, rounds=1 if options.tiny else 5)
        usual, large = best_seconds(
            *(partial(all_75, data.corrupt, images[:n]) for n in (count // 10, count)), rounds=1
        )
    rates = 75 * len(batch) / ours, 75 * len(few) / theirs
    yield line("75 corruptions, against the float64 oracle", rates[0] / rates[1], "15×", RATES.format(*rates))
    yield line("75 corruptions, time for ten times the images", large / usual, "≈ 10×")


def agreement(options):
    """The reference has the columns corruption, severity, rms_change (in levels), and last the model's error in %."""
    if not options.reference:
        yield "Agreement with another generator of corruptions needs --reference."
        return
    model = chosen_model(options)
    sample = data.load(options.data).test[: 10 if options.tiny else None]
    reference = pd.read_csv(options.reference)
    changes = []
    errors = []
    for cell in reference.itertuples():
        corrupted = data.corrupt(sample.images, cell.corruption, cell.severity)
        changes.append(float(255 * (corrupted - sample.images).square().mean().sqrt()) / cell.rms_change - 1)
        errors.append(100 * measure.evaluate(model, corrupted, sample.labels).error - cell[-1])
    yield (
        f"Over {len(reference)} cells, the change in pixels is within {max(map(abs, changes)):.1%} of the reference, "
        f"the error within {max(map(abs, errors)):.1f} points, and its mean within {abs(sum(errors)) / len(errors):.2f}"
    )
