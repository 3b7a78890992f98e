"""Measures each model on the same images."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from helpers import measure
from helpers.audit import candidates, class_map, fit, page
from helpers.audit.candidates import Candidate, Model
from helpers.audit.findings import Findings
from helpers.augment import methods
from helpers.common import files, plugins
from helpers.common.checks import InputError, check_count
from helpers.common.draws import seeding_torch
from helpers.common.terminal import progress, say
from helpers.data import loading
from helpers.data.dataset import Dataset
from helpers.data.domains import Division, divide
from helpers.measure.borrowing import measuring_device
from helpers.models.layout import in_fastest_layout
from helpers.study import datasets, profile, records
from helpers.study.measures.entries import MEASURES, Measurement, Trained
from helpers.study.pace import duration
from helpers.study.settings import TRAINING, Settings
from helpers.study.store import Result
from helpers.study.worker import provenance, reason
from helpers.training.hardware import find_device


@dataclass(frozen=True)
class Audit(Findings):
    @property
    def differences(self) -> pd.DataFrame:
        """Each later model against the first. Where `relative`, an effect of 0.5 is half as much again."""
        rows = [
            (
                c.model,
                c.metric.name,
                c.interval.effect,
                c.interval.low,
                c.interval.high,
                c.metric.scale == "log",
                c.verdict,
            )
            for c in self.changes
        ]
        return pd.DataFrame(rows, columns=["model", "metric", "effect", "low", "high", "relative", "verdict"])

    def __repr__(self) -> str:
        return "\n".join(self.sentences())

    def save(self, folder: str | Path) -> None:
        """Writes audit.html, audit.csv, differences.csv, audit.tex and the figures."""
        page.save(self, {"audit": self.records, "differences": self.differences}, Path(folder))


def _settings(images: int, given: Mapping[str, object]) -> Settings:
    sizes = {
        "test_images": images,
        "corruption_images": images,
        "flatness_images": 5 * images,  # a few hard images carry the curvature, and the rest cost one pass each
        "attack_images": max(images // 5, min(images, 10)),
    }
    chosen = profile.given({name: value for name, value in given.items() if value is not None}).values
    if unused := [name for name in chosen if name in TRAINING]:
        raise InputError(f"{unused[0]} is a setting of studies, and means nothing to an audit.")
    if str(chosen.get("measures")).lower() == "all":
        chosen["measures"] = [name for name, each in MEASURES.items() if each.audits]
    (settings,) = profile.load(Path(__file__).with_name("profile.yaml"), sizes | chosen)
    if trained := [name for name in settings.measures if not MEASURES[name].audits]:
        raise InputError(f"The measure {trained[0]} needs to know how a model was trained, so only a study takes it.")
    return settings


class _Images:
    """The data at each size that a model takes. Whatever the size, a sample holds the same images."""

    def __init__(self, source: Any, settings: Settings) -> None:
        self.source = source
        self.size = settings.image_size
        self.loaded: dict[tuple, Dataset] = {}

    def _load(self, **sizing: Any) -> Dataset:
        if isinstance(self.source, Dataset):
            if self.size:
                raise InputError("This data is already loaded; give its size to data.load, in place of image_size.")
            return self.source
        if (key := tuple(sizing.items())) not in self.loaded:
            self.loaded[key] = loading.load(self.source, **sizing, quiet=bool(self.loaded))
        return self.loaded[key]

    def suited_to(self, candidate: Candidate) -> Dataset:
        """Images that are smaller than a pretrained model's input stay so, and the model enlarges them."""
        if self.size or not candidate.side:
            return self._load(size=self.size)
        native = self._load(max_size=candidate.side)
        return (
            native if max(native.shape[1:]) < candidate.side else self._load(size=candidate.side, crop=candidate.crop)
        )


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except Exception as error:
        if not plugins.culprit(error):
            raise
        raise InputError(f"{name} failed: {plugins.describe(error)}") from error


def _prepare(candidate: Candidate, dataset: Dataset, name: str, settings: Settings, seed: int) -> Trained:
    spec = datasets.with_official_corruptions(
        datasets.as_loaded(dataset, files.printable(Path(name).name), name), settings.corruption_source
    )
    if dataset.is_split:
        division = divide(dataset, seed=seed)
    else:  # nothing says that the model was trained on any of it
        division = Division([dataset.everything], [], dataset.everything, dataset.stored_domains, seed)
    model = candidate.make(dataset.shape[0], len(dataset.classes))
    device = measuring_device(find_device(settings.device))
    if candidate.is_borrowed:
        device = measuring_device(next(model.parameters(), torch.empty(0)).device)
    return Trained(
        model if candidate.is_borrowed else model.to(device), spec, division, device, seed, methods.parse("erm")
    )


def _measurements(trained: Trained, settings: Settings) -> list[Measurement]:
    names = (name for name in settings.measures if name != "domains" or trained.data.has_domains)
    return [MEASURES[name].with_settings(settings, trained.data) for name in names]


def _seconds(trained: Trained, settings: Settings) -> float:
    images, labels = trained.test(32)
    start = time.perf_counter()
    measure.evaluate(trained.model, images, labels)
    each = (time.perf_counter() - start) / (len(labels) + 9)  # the checks pass nine more
    return each * sum(measurement.forward_passes(trained.data) for measurement in _measurements(trained, settings))


def _remarks(everyone: Mapping[str, Trained], mapped: Sequence[str]) -> list[str]:
    remarks = []
    if not next(iter(everyone.values())).division.has_training_images:
        remarks.append("The data has no training split, so every measure, flatness too, draws on all of its images.")
    if mapped:
        remarks.append(f"For {', '.join(mapped)}, only the outputs that the classes are mapped to count.")
    if len({each.data.shape for each in everyone.values()}) > 1:
        remarks.append("The models take the images at different sizes, and corruptions and attacks depend on the size.")
    return remarks


def _measure(everyone: Mapping[str, Trained], settings: Settings, remarks: list[str]) -> Audit:
    """A measurement that fails leaves a row that says why, and the others go on."""
    rows = []
    readings: dict[str, dict] = {name: {} for name in everyone}
    work = [(name, each) for name, trained in everyone.items() for each in _measurements(trained, settings)]
    for name, measurement in (bar := progress(work, unit="measure")):
        bar.set_description(f"{name}, {measurement.name}")
        trained = everyone[name]
        try:
            taken = measurement.take(trained)
            result = Result([reading.row for reading in taken], provenance(trained.device, "float32"))
            readings[name] |= {reading.row.metric: reading for reading in taken}
        except Exception as error:
            result = Result(failure=reason(error))
            remarks.append(f"The measure {measurement.name} failed on {name}: {result.failure}")
        columns = dict.fromkeys(("augmentation", "method", "model"), name) | {
            "dataset": trained.data.name,
            "label_smoothing": 0,
            "seed": trained.seed,
            "image_size": max(trained.data.shape[1:]),
        }
        rows += [columns | row for row in records.rows_of(measurement.key, result)]
    if not rows:
        raise InputError("None of these measures applies to this data.")
    return Audit(records.table(rows), readings, remarks)


def run(
    models: Model | Sequence[Model] | Mapping[str, Model],
    data: Any,
    *,
    images: int = 1000,
    weights: str | Path | Sequence[str | Path] = (),
    entry: str | None = None,
    classes: Mapping | str | Path | None = None,
    seed: int = 0,
    **settings: Any,
) -> Audit:
    """Measures models on the same images. The result has `.records`, `.differences` and `.save(folder)`.

    A model is a module, a function that returns one, `file.py:function`, a run's key or `timm/NAME`. `data` is what
    `data.load` takes or gives. Errors use `images` test images, attacks a fifth as many, and flatness five times as
    many training images. Any measurement setting may be a keyword, such as `measures` or `attack_images`. `classes`
    takes the data's classes to a model's outputs, and `entry` picks one of a checkpoint's sets of weights.

    >>> from helpers import audit, study
    >>> keys = study.run("smoke", augmentations="erm", label_smoothing=0, epochs=20, measures="clean").run.unique()
    >>> audit.run({"a": keys[0], "b": keys[1]}, "mnist5k", images=200, measures="clean").differences.metric.tolist()
    ['clean_loss', 'clean_error']
    """
    chosen = _settings(check_count("images", images), settings)
    seed = check_count("seed", seed, 0)
    mapping = None if classes is None else class_map.read(classes)
    paths = [Path(each).expanduser() for each in ([weights] if isinstance(weights, str | Path) else weights)]
    source = loading.canonical(data) if isinstance(data, str | Path) else type(data).__name__
    pool = _Images(data, chosen)
    everyone: dict[str, Trained] = {}
    outputs = {}
    own = set()  # the models that we built, and may change
    with seeding_torch(seed, "audit"):
        for name, candidate in candidates.gather(models, paths, entry, bool(mapping)).items():
            dataset = pool.suited_to(candidate)
            if not candidate.is_borrowed:
                own.add(name)
            with _blaming(name):
                everyone[name] = _prepare(candidate, dataset, source, chosen, seed)
                outputs[name] = fit.count_outputs(everyone[name].model, everyone[name].division.test)
        # A map is for the models whose outputs do not match the classes in number. If all do, it reorders them.
        mapped = [name for name in everyone if outputs[name] != len(dataset.classes)] or list(everyone)
        for name, trained in everyone.items():
            with _blaming(name):
                model = fit.with_classes(
                    trained.model, outputs[name], dataset.classes, mapping if name in mapped else None
                )
                fit.check_accuracy(
                    name, model, trained.division.test_sample(min(max(images, 50), 200)), dataset.classes
                )
            if name in own:
                in_fastest_layout(trained.model, trained.test(2)[0])
            everyone[name] = replace(trained, model=model)
        if (seconds := sum(_seconds(trained, chosen) for trained in everyone.values())) > 60:
            say(f"This will take roughly {duration(seconds)}. Fewer images or fewer measures take less.")
        return _measure(everyone, chosen, _remarks(everyone, mapped if mapping else []))


def audit(
    model: str | Sequence[str],
    data: str,
    weights: Path | Sequence[Path] | None = None,
    output: Path = Path("_audit"),
    images: int = 1000,
    image_size: int | None = None,
    linf_radius: str | None = None,
    l2_radius: str | None = None,
    device: str = "auto",
    **options: Any,
) -> Audit:
    """`robustbook audit`: it runs an audit, saves it in `output`, and prints what it found."""
    files.check_writable(Path(output) / "audit.html")
    named: dict[str, Any] = {
        "image_size": image_size,
        "linf_radius": linf_radius,
        "l2_radius": l2_radius,
        "device": device,
    }
    found = run(model, data, images=images, weights=weights or (), **named | options)
    found.save(output)
    print(found, *found.remarks, sep="\n")
    say(f"The report is at {(Path(output) / 'audit.html').absolute()}, with its tables and figures beside it.")
    return found
