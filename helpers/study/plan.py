"""From settings to the list of tasks. Everything that can be wrong with the inputs is found here, before training."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
import torch

from helpers import models
from helpers.augment import methods
from helpers.augment.methods import Method
from helpers.common import plugins
from helpers.common.checks import InputError, MissingError, unknown
from helpers.common.draws import seeding_torch
from helpers.common.plugins import Plugin
from helpers.common.terminal import say
from helpers.measure.classifier import evaluating
from helpers.study import datasets, records
from helpers.study.datasets import DataSpec
from helpers.study.earlier import Earlier, Measurements, carried
from helpers.study.measures.entries import MEASURES, Measurement
from helpers.study.records import CURVE
from helpers.study.runs import Run
from helpers.study.settings import AXES, Settings, check_size
from helpers.study.store import Store

TRAINING_PASSES = 3  # what a step costs for each image, in forward passes


@dataclass(frozen=True)
class Task:
    """The unit of work: train one run if need be, and take these measurements of it."""

    run: Run
    measurements: tuple[Measurement, ...]
    twin: Run  # the same with hard labels, for the measures that need it

    def trains(self, store: Store) -> bool:
        """A stored run is trained again to be tracked."""
        return not store.has(self.run.key, "weights") or any(each.name == "tracked" for each in self.measurements)

    @property
    def passes(self) -> list[int]:
        """Roughly how many forward passes of one image each measurement takes."""
        return [each.forward_passes(self.run.data, self.run.train_images) for each in self.measurements]

    def without(self, is_dropped: Callable[[Measurement], bool]) -> "Task":
        return replace(self, measurements=tuple(itertools.filterfalse(is_dropped, self.measurements)))

    def fail(self, store: Store, why: str) -> None:
        """Records why, for each measurement that is not done."""
        store.put_names(self.run.key, self.run.names)
        for measurement in self.measurements:
            store.put_failure(self.run.key, measurement.key, why)


@dataclass
class Plan:
    tasks: list[Task] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # only a dry run gets this far with something missing


def known_rows(run: str, measurement: str, store: Store, held: Measurements) -> list[dict]:
    """The store's rows beat a file's, which beat a failure."""
    stored = store.rows(run, measurement)
    if stored is not None and records.is_whole(stored):
        return stored
    return held.get(measurement) or stored or records.gap(measurement)


def unfinished(tasks: Sequence[Task], store: Store, earlier: Earlier) -> list[Task]:
    """What is left of them, seed by seed, so that a study that is stopped leaves whole seeds."""

    def left(task: Task) -> Task:
        unstored = task.without(lambda each: store.is_done(task.run.key, each.key))
        held = carried(task.run, store, earlier)
        lacking = unstored.without(lambda each: each.key in held)
        # Trained again on another processor, it is another network, and the records' values are not its own.
        return unstored if lacking.measurements and not store.has(task.run.key, "weights") else lacking

    return sorted((task for task in map(left, tasks) if task.measurements), key=lambda task: task.run.seed)


def collect(tasks: Sequence[Task], store: Store, earlier: Earlier) -> pd.DataFrame:
    rows = []
    for task in tasks:
        held = carried(task.run, store, earlier)
        own = [row for each in task.measurements for row in known_rows(task.run.key, each.key, store, held)]
        own += [row for row in known_rows(task.run.key, CURVE, store, held) if row["status"] == "ok"]
        rows += [task.run.columns | row for row in own]
    return records.table(rows)


def _model(settings: Settings) -> str | Plugin:
    if isinstance(settings.model, str) and not plugins.is_plugin(settings.model):
        return models.check_name(settings.model)
    plugin = plugins.find(settings.model)
    plugin.load()
    return plugin


def _methods(settings: Settings, missing: list[str] | None) -> list[Method]:
    """Each once, however it was named. With a list for what is `missing`, that is no error."""
    parsed = list(dict.fromkeys(map(methods.parse, settings.augmentations)))
    namesakes = Counter(method.name for method in parsed)
    found: dict[object, Method] = {}
    for method in parsed:
        try:
            method = (methods.told_apart(method) if namesakes[method.name] > 1 else method).resolved()
        except MissingError as error:
            if missing is None:
                raise
            missing.append(str(error))
            method = replace(method, label=method.name, identity=(datasets.NOT_DOWNLOADED, method.name))
        found.setdefault((method.identity, *method.objectives.items()), method)
    return list(found.values())


def _unsmoothed(settings: Settings, chosen: Sequence[Method]) -> set[str]:
    known = [method.name for method in chosen]
    listed = list(map(methods.recorded, settings.unsmoothed or ()))
    for method in (each for each in listed if each.name not in known):
        if method.is_users_own:
            raise unknown("method in unsmoothed", method.name, known)
        say(f"unsmoothed lists {method.name}, which is not among this study's augmentations.")
    return {method.name for method in listed}


def _try_users_code(run: Run, chosen: Sequence[Method]) -> None:
    """Refuses code that has the wrong form. Code that raises an error of its own is left to fail its runs."""
    labels = torch.tensor([0, run.data.classes - 1])
    with seeding_torch("trial"):
        images = torch.rand(2, *run.data.shape)
        for method in chosen:
            try:
                if method.is_users_own:
                    method.augmentation().with_labels(images, torch.nn.functional.one_hot(labels).float())
            except (Exception, SystemExit) as error:
                if not plugins.culprit(error):
                    raise
        if isinstance(run.model, Plugin):
            try:
                with evaluating(run.network(), images, labels):
                    pass
            except InputError:
                raise
            except (Exception, SystemExit) as error:  # every run needs the model
                raise InputError(f"{run.model.name} failed: {plugins.describe(error)}") from error


def check_names(grids: Sequence[Settings], missing: list[str] | None = None) -> list[tuple[str | Plugin, list[Method]]]:
    """Each grid's model and methods. This reads no images, so a misspelt name is caught at once."""
    check_size(sum(len(s.augmentations) * len(s.label_smoothing) * len(s.seeds) for s in grids))
    names = {settings.dataset: datasets.name_of(settings) for settings in grids}
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"Two data sets are called {repeated[0]}; name them in a profile, each with a `source`.")
    return [(_model(settings), _methods(settings, missing)) for settings in grids]


def _model_labels(chosen: Collection[str | Plugin]) -> dict[str | Plugin, str]:
    """Two models of one name, such as old/model.py and new/model.py, are told apart by their content."""
    own = {model for model in chosen if isinstance(model, Plugin)}
    namesakes = Counter(model.label for model in own)
    labels = {model: model.label + f"-{model.identity[:6]}" * (namesakes[model.label] > 1) for model in own}
    return {model: labels[model] if isinstance(model, Plugin) else model for model in chosen}


def _swept(grids: Sequence[Settings]) -> dict[str, tuple[str, ...]]:
    """For each data set, the axes that have several values."""
    swept = {}
    for dataset, group in itertools.groupby(grids, lambda settings: settings.dataset):
        cells = list(group)
        swept[dataset] = tuple(axis for axis in AXES if len({getattr(each, axis) for each in cells}) > 1)
    return swept


def _grid(settings: Settings, chosen: Sequence[Method], data: DataSpec) -> list[tuple[Method, float, int, str]]:
    """A method's hard-label runs come first, since some measures of a smoothed run need its twin."""
    unsmoothed = _unsmoothed(settings, chosen)
    smoothings = sorted(settings.label_smoothing)
    grid = itertools.product(chosen, smoothings, settings.seeds, data.held_out)
    return [cell for cell in grid if cell[1] == smoothings[0] or cell[0].name not in unsmoothed]


def make(grids: Sequence[Settings], wanted: Collection[str] | None = None, *, download: bool = True) -> Plan:
    """`wanted` narrows each grid's measures. Tracking is asked for by `track` alone."""
    plan = Plan()
    named = check_names(grids, None if download else plan.missing)
    labels = _model_labels([model for model, _ in named])
    swept = _swept(grids)
    seen = set()
    for settings, (model, chosen) in zip(grids, named, strict=True):
        names = [name for name in settings.measures if wanted is None or name in wanted]
        if not names:
            continue
        data = datasets.specify(settings, download)
        if "corruptions" in names:
            data = datasets.with_official_corruptions(data, settings.corruption_source, download)
        plan.missing += data.missing
        sides = (chosen, settings.label_smoothing, settings.seeds, data.held_out)
        check_size(len(plan.tasks) + math.prod(map(len, sides)))
        runs = [
            Run(settings, data, model, *cell, labels[model], cell[0] is chosen[0], swept[settings.dataset])
            for cell in _grid(settings, chosen, data)
        ]
        if (cell := tuple(value for name, value in runs[0].columns.items() if name != "run")) in seen:
            continue  # two spellings of one cell, such as all the images and more than there are
        seen.add(cell)
        _try_users_code(runs[0], chosen)
        measurements = [MEASURES[name].with_settings(settings, data) for name in dict.fromkeys([*names, "tracked"])]
        for run in runs:
            if own := tuple(each for each in measurements if MEASURES[each.name].applies(run)):
                plan.tasks.append(Task(run, own, replace(run, label_smoothing=0.0)))
    plan.missing = list(dict.fromkeys(plan.missing))
    datasets.load_dataset.cache_clear()
    return plan
