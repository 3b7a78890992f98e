"""The one way to run a study."""

import functools
import re
import signal
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from helpers.augment import methods
from helpers.common import files
from helpers.common.checks import InputError, check_count
from helpers.common.terminal import say
from helpers.study import csv_file, local, plan, slurm
from helpers.study import profile as profiles
from helpers.study.plan import Task
from helpers.study.records import CELL, Earlier, collect, say_failures, unfinished
from helpers.study.stopping import Signals
from helpers.study.store import Store
from helpers.study.worker import remember_names
from helpers.training.hardware import find_device


def _made_with_other_settings(tasks: Sequence[Task], rows: pd.DataFrame) -> np.ndarray:
    """Which rows of this study's data sets it would not give, so that a file filled in pieces never mixes settings."""
    examples = {task.run.data.name: task.run for task in tasks}
    known = {task.run.method.name: task.run.method for task in tasks}
    keys = {(task.run.data.name, each.name): each.key for task in tasks for each in task.measurements}

    @functools.cache
    def key_now(dataset: str, method: str, smoothing: float, seed: int, held_out: str) -> str | None:
        with suppress(InputError):  # a method that is not ours to judge
            own = known.get(method) or methods.parse(method).resolved()
            return replace(examples[dataset], method=own, label_smoothing=smoothing, seed=seed, held_out=held_out).key
        return None

    def differs(run: str, measurement: str, dataset: str, *cell: Any) -> bool:
        if dataset not in examples or not re.fullmatch(r"r[0-9a-f]{16}", run) or not key_now(dataset, *cell):
            return False
        return run != key_now(dataset, *cell) or measurement != keys.get(
            (dataset, measurement.split("-")[0]), measurement
        )

    return np.array([differs(*row) for row in rows[["run", "measurement", *CELL]].astype(object).to_numpy()], bool)


def _complete(
    tasks: Sequence[Task], store: Store, earlier: Earlier, jobs: int | None, cluster: slurm.Cluster | None
) -> None:
    todo = unfinished(tasks, store, earlier)
    untrained = sum(not store.has(task.run.key, "weights") for task in todo)
    unmeasured = len(todo) - untrained
    keys = ((task.run.key, each.key) for task in tasks for each in task.measurements)
    if carried := [key for key in keys if key in earlier and not store.is_done(*key)]:
        say(f"Taking {len(carried):,} measurements from the records as they stand.")
    say(f"{len(tasks)} runs: {len(tasks) - len(todo)} done, {untrained} to train, {unmeasured} only to measure.")
    for task in tasks:
        if store.has(task.run.key, "weights"):  # release 0.1.0 stored no names
            with suppress(OSError):
                remember_names(store, task.run)
    if todo:
        store.create()
        with Signals().caught(signal.SIGINT, signal.SIGTERM):
            if cluster:
                slurm.execute(todo, store, cluster)
            else:
                local.execute(todo, store, jobs)


def run(
    profile: str | Path = "quick",
    *,
    jobs: int | None = None,
    csv: str | Path | None = None,
    records: str | Path | Sequence[str | Path] = (),
    cluster: slurm.Cluster | None = None,
    only: Collection[str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Trains and measures whatever the store lacks, and returns the study's records.

    Any setting may be a keyword, and `model` and each of `augmentations` may be a callable. `csv` is a file to add
    the records to; the study carries on from it and from the files in `records`. `only` narrows each data set's
    measures. A run that fails leaves a row whose `status` says so. Ctrl-C saves every run that is under way.

    >>> from helpers import study
    >>> found = study.run("smoke", augmentations=["erm", "mixup"], label_smoothing=0, seeds=1, measures="clean")
    >>> found.query("metric == 'clean_error'").augmentation.tolist()
    ['erm', 'mixup']
    """
    grids = profiles.load(profile, settings)
    jobs = None if jobs is None else check_count("jobs", jobs)
    if cluster:  # the login node need not have the device that the jobs will
        gpus = int(grids[0].device.startswith("cuda")) if cluster.gpus is None else cluster.gpus
        cluster = replace(cluster, gpus=gpus, concurrency=jobs or cluster.concurrency)
    else:
        for grid in grids:
            find_device(grid.device)
    output = Path(csv).expanduser() if csv else None
    earlier = csv_file.earlier(output, [records] if isinstance(records, str | Path) else records)
    if output:
        files.check_writable(output)
    store = Store()
    tasks = plan.make(grids, only).tasks
    try:
        _complete(tasks, store, earlier, jobs, cluster)
    finally:
        if output:
            outdated = functools.partial(_made_with_other_settings, tasks)
            found = csv_file.update(output, lambda held: collect(tasks, store, earlier | held), outdated)
        else:
            found = collect(tasks, store, earlier)
    say_failures(found)
    return found
