"""What a measure's entry holds, and what its function is given."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor, nn

from helpers.augment.methods import Method
from helpers.common import files
from helpers.data.dataset import Split
from helpers.data.domains import Division
from helpers.measure import distance, pgd
from helpers.measure.any_model.torch_settings import plain_torch
from helpers.measure.classifier import suited_batch_size
from helpers.measure.evaluation import Evaluation, evaluate
from helpers.measure.minimum_norm import Distances
from helpers.study.datasets import DataSpec
from helpers.study.metrics import Metric, Reading
from helpers.study.records import TRAINING_LOSS
from helpers.study.runs import Run
from helpers.study.settings import Settings

GRADIENT = 2.5  # what a gradient costs, in forward passes
Options = Callable[[Settings, DataSpec], dict[str, Any]]


def sample(setting: str, **fixed: int) -> Options:
    """For a measure that takes as many `images` as that setting says."""
    return lambda settings, data: {"images": getattr(settings, setting), **fixed}


@dataclass(frozen=True)
class Trained:
    """A network, and the images that it is measured on."""

    model: nn.Module
    data: DataSpec
    division: Division
    device: torch.device
    seed: int
    method: Method
    hard_label_twin: Callable[[], nn.Module] | None = None
    initial: Callable[[], nn.Module] | None = None  # the network as it was before training
    snapshots: Callable[[], Iterable[tuple[int, nn.Module]]] | None = None  # and at the tracked steps

    @cached_property
    def batch_size(self) -> int:
        return suited_batch_size(self.model, *self.tensors(self.division.test[:3]))

    def evaluate(self, images: Tensor, labels: Tensor) -> Evaluation:
        return evaluate(self.model, images, labels, batch_size=self.batch_size)

    def pgd(self, images: Tensor, labels: Tensor, **options: Any) -> Tensor:
        return pgd(self.model, images, labels, seed=self.seed, batch_size=self.batch_size, **options)

    def distance(self, images: Tensor, labels: Tensor, norm: str) -> Distances:
        return distance(self.model, images, labels, norm, self.seed, batch_size=self.batch_size)

    def tensors(self, split: Split) -> tuple[Tensor, Tensor]:
        return split.pixels.to(self.device) / 255, split.labels.to(self.device)

    def train(self, count: int | None) -> tuple[Tensor, Tensor]:
        return self.tensors(self.division.train_sample(count))

    def test(self, count: int | None) -> tuple[Tensor, Tensor]:
        return self.tensors(self.division.test_sample(count))


@dataclass(frozen=True)
class Measure:
    """Decorates its function, which takes a `Trained` and the options, and yields readings."""

    name: str
    metrics: Sequence[Metric]
    options: Options  # the function's keyword arguments, and so part of its key
    applies: Callable[[Run], bool] = lambda run: True
    passes: float | Callable[..., float] = 2  # forward passes for each image, for estimates of time
    on_training_images: bool = False
    audits: bool = True  # it needs nothing but the model and the data
    version: int = 1  # raise it with any change that alters what the function returns
    needs: Literal["", "twin", "snapshots"] = ""  # what must be trained for it, beside the run itself
    function: Callable[..., Iterable[Reading]] = lambda on, **options: ()

    def __call__(self, function: Callable[..., Iterable[Reading]]) -> Callable[..., Iterable[Reading]]:
        MEASURES[self.name] = replace(self, function=function)
        return function

    def with_settings(self, settings: Settings, data: DataSpec) -> "Measurement":
        return Measurement(self.name, self.options(settings, data))


MEASURES: dict[str, Measure] = {}


@dataclass(frozen=True)
class Measurement:
    """A measure with its options."""

    name: str
    options: dict[str, Any]

    @cached_property
    def key(self) -> str:
        # Release 0.1.0 took the first images for a sample, so only its measurements of whole splits still stand.
        sampling = [] if self.options.get("images", "some") is None else ["drawn by the seed"]
        return f"{self.name}-{files.digest([MEASURES[self.name].version, self.options, *sampling])}"

    def take(self, trained: Trained) -> list[Reading]:
        with plain_torch(trained.device):  # some measures call the model themselves
            return list(MEASURES[self.name].function(trained, **self.options))

    def forward_passes(self, data: DataSpec, train_images: int | None = None) -> int:
        measure = MEASURES[self.name]
        available = (train_images or data.train_images) if measure.on_training_images else data.test_images
        count = min(self.options.get("images") or available, available)
        each = measure.passes(**self.options | {"images": count}) if callable(measure.passes) else measure.passes
        return round(count * each)


def all_metrics() -> list[Metric]:
    return [TRAINING_LOSS, *(metric for measure in MEASURES.values() for metric in measure.metrics)]


def metric_named(name: str) -> Metric:
    """A name that no measure declares is a user's own metric."""
    if "{" in name:  # a pattern, for all the values of its fields
        return Metric(name, name.partition("/{")[0])
    exact_first = sorted(all_metrics(), key=lambda metric: metric.name != name)
    declared = (metric.at(**fields) for metric in exact_first if (fields := metric.fields_in(name)) is not None)
    return next(declared, Metric(name, name))
