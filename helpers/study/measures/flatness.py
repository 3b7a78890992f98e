"""Flatness, the loss around the weights, and what rescaling them does."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from helpers import measure
from helpers.measure.surface import loss_surfaces
from helpers.models.rescale import rescaled
from helpers.study.datasets import DataSpec
from helpers.study.measures.entries import Measure, Trained
from helpers.study.metrics import Metric, Reading
from helpers.study.settings import Settings

LAMBDA_MAX = Metric("lambda_max", "λ_max", "", "log", "the curvature of the loss in its steepest direction")
TRACE = Metric("trace", "the Hessian's trace", "", "log", "the curvature summed over all directions")
PAC_BAYES = Metric("pac_bayes", "μ_PAC-Bayes", "", "log", "1/σ, where noise of σ on every weight adds 0.05 to the loss")
LPF = Metric("lpf", "LPF", "", "log", "the loss under noise of 0.05 on every weight")
ADAPTIVE_SHARPNESS = Metric(
    "adaptive_sharpness", "adaptive sharpness", "", "log", "the loss added by noise of a tenth of each weight"
)
FLATNESS = [
    LAMBDA_MAX,
    TRACE,
    PAC_BAYES,
    LPF,
    Metric("eps_sharpness", "ε-sharpness", "", "log", "1/distance, up the gradient, that adds 0.1 to the loss"),
    ADAPTIVE_SHARPNESS,
]
TOO_FEW = "too few to rank by"


def options(settings: Settings, data: DataSpec) -> dict[str, Any]:
    return {
        "images": settings.flatness_images,
        "draws": settings.flatness_draws,
        "budget": settings.flatness_budget,
        "estimators": settings.flatness_estimators,
    }


def passes(images: int, draws: int, budget: int, **others: Any) -> float:
    """One for every image; within the budget, about 15 Hessian-vector products, ten gradients and the draws too."""
    return 1 + (190 + 4 * draws) * min(1, budget / images)


@Measure("flatness", FLATNESS, options, passes=passes, on_training_images=True)
def flatness(on: Trained, *, images: int, **options: Any) -> Iterator[Reading]:
    found = measure.flatness(on.model, *on.train(images), seed=on.seed, batch_size=on.batch_size, **options)
    for metric in FLATNESS:
        too_few = metric.name in found.too_few
        notes = ["the paper's estimators"] * (options["estimators"] == "paper") + [TOO_FEW] * too_few
        reading = metric.read_from(found, metric.name, ", ".join(notes))
        yield replace(reading, too_few=too_few, monte_carlo_error=found.monte_carlo_error[metric.name])


SURFACE = Metric("surface/{plane}/{down}/{across}", "loss on the {plane} plane", scale="log")


@Measure(
    "surface",
    [SURFACE],
    lambda settings, data: {
        "images": min(settings.flatness_images, settings.surface_images),
        "points": settings.surface_points,
    },
    applies=lambda run: run.is_pictured,
    passes=lambda points, **options: 2 * points**2,
    on_training_images=True,
)
def surface(on: Trained, *, images: int, points: int) -> Iterator[Reading]:
    pixels, labels = on.train(images)
    for plane, losses in loss_surfaces(on.model, pixels, labels, points, batch_size=on.batch_size).items():
        for (down, across), loss in np.ndenumerate(losses.numpy()):
            yield SURFACE.at(plane=plane, down=down, across=across).read(float(loss), len(labels))


RESCALING = 10.0
LOGIT_CHANGE = Metric("rescaled/logit_change", "the largest change in a logit")
RESCALED = Metric("rescaled/{name}", "{name} after rescaling", scale="log")


@Measure(
    "rescaling",
    [LOGIT_CHANGE, RESCALED],
    options,
    applies=lambda run: run.is_pictured and run.is_first_method,
    audits=False,
    passes=passes,
    on_training_images=True,
)
def rescaling(on: Trained, **options: Any) -> Iterator[Reading]:
    if (twin := rescaled(on.model, RESCALING)) is None:
        return
    pixels, _ = on.train(min(options["images"], 128))
    with torch.no_grad():
        change = float((twin(pixels) - on.model(pixels)).abs().max())
    yield LOGIT_CHANGE.read(change, len(pixels), note=f"by a factor of {RESCALING:g}")
    for reading in flatness(replace(on, model=twin), **options):
        yield RESCALED.at(name=reading.metric.name).read(*reading.row[1:])
