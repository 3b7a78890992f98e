"""The one way to run a study."""

import signal
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from helpers.common import files
from helpers.common.checks import check_count
from helpers.common.terminal import say
from helpers.study import local, merging, older, plan
from helpers.study import profile as profiles
from helpers.study.earlier import Earlier
from helpers.study.plan import Task, collect, unfinished
from helpers.study.records import say_failures
from helpers.study.stopping import Signals
from helpers.study.store import Store
from helpers.training.hardware import find_device

if TYPE_CHECKING:
    from helpers.study.slurm import Cluster


def _complete(
    tasks: Sequence[Task], store: Store, earlier: Earlier, jobs: int | None, cluster: "Cluster | None"
) -> None:
    todo = unfinished(tasks, store, earlier)
    untrained = sum(task.trains(store) for task in todo)
    for axis in dict.fromkeys(axis for task in tasks for axis in task.run.swept):
        values = dict.fromkeys(str(task.run.columns[axis]) for task in tasks if axis in task.run.swept)
        say(f"Sweeping {axis}: {', '.join(values)}.")
    if again := sum(task.run.is_second_try and task.trains(store) for task in todo):
        say(f"{again} stored runs may have been ruined in bfloat16 by release 0.2.0, and are trained again.")
    keys, due = ({(task.run.key, each.key) for task in some for each in task.measurements} for some in (tasks, todo))
    if carried := [key for key in keys - due if not store.is_done(*key)]:
        say(f"Taking {len(carried):,} measurements from the records as they stand.")
    done = len(tasks) - len(todo)
    say(f"{len(tasks)} runs: {done} done, {untrained} to train, {len(todo) - untrained} only to measure.")
    if todo:
        store.create()
        with Signals().caught(signal.SIGINT, signal.SIGTERM):
            if cluster:
                from helpers.study import slurm  # only a cluster needs submitit

                slurm.execute(todo, store, cluster)
            else:
                local.execute(todo, store, jobs)


def run(
    profile: str | Path = "quick",
    *,
    jobs: int | None = None,
    csv: str | Path | None = None,
    records: str | Path | Sequence[str | Path] = (),
    cluster: "Cluster | None" = None,
    only: Collection[str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Trains and measures whatever the store lacks, and returns the study's records.

    Any setting may be a keyword, and `model` and each of `augmentations` may be a callable. A training setting that
    is a list, such as `weight_decay=[5e-4, 5e-3]`, is an axis of the grid. `track=10` also measures each run at ten
    points of its training. `csv` is a file to add the records to; the study carries on from it and from the files in
    `records`. `only` narrows each data set's measures. A run that fails leaves a row whose `status` says so. Ctrl-C
    saves every run that is under way.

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
    earlier = merging.earlier(output, [records] if isinstance(records, str | Path) else records)
    if output:
        files.check_writable(output)
    store = Store()
    tasks = older.without_suspects(plan.make(grids, only).tasks, store, earlier)
    try:
        _complete(tasks, store, earlier, jobs, cluster)
    finally:
        found = merging.update(output, tasks, store, earlier) if output else collect(tasks, store, earlier)
    say_failures(found)
    return found
