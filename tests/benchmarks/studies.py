"""How studies scale."""

import functools
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from helpers.analysis.results import by_dataset
from helpers.chapters import notebook, scoreboard

from helpers.study import archive, csv_file, plan, profile, records
from helpers.study.metrics import Row
from helpers.study.store import Result, Store
from tests.benchmarks.timing import best_seconds, line, timed
from tests.support import COMMAND, ROOT, settings

METHODS = "erm,augmix,cutout,ball,randconv"


def _command(*options, cores=None, cwd=None, **environment):
    pin = cores and functools.partial(os.sched_setaffinity, 0, cores)
    command = [*COMMAND, "study", *options]
    place = {"cwd": cwd, "env": os.environ | environment, "preexec_fn": pin}
    return timed(lambda: subprocess.run(command, check=True, capture_output=True, **place))[0]


def jobs(options):
    cores = sorted(os.sched_getaffinity(0))
    grid = settings(seeds=2) if options.tiny else ["-p", "augmentations", "erm,cutout", "-p", "seeds", "2"]
    times = []
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as home:
            times.append(_command(*grid, "--jobs", str(count), cores=cores[:count], ROBUSTBOOK_HOME=home))
    detail = "{:.0f} and {:.0f} s".format(*times)
    yield line("a study, two jobs on two cores against one on one", times[0] / times[1], "1.7×", detail)


RELEASED_MEASURES = "clean,flatness,corruptions,linf,l2,curves"
DEEP = """from helpers.models import networks
def build(channels, classes):
    plain = getattr(networks, "plain", None) or networks.five_convolutions
    return plain(channels, classes, (16, 32, 64, 64, 96, 96, 96, 96, 96), False)
"""


def whole_run(options):
    """One run in float32 on each of two cores at once, so that a busy spell on the machine slows both checkouts."""
    data = Path(options.data).absolute() if Path(options.data).exists() else options.data
    common = {"precision": "float32", "measures": RELEASED_MEASURES, "dataset": data, "batch_size": 64}
    sizes = {} if options.tiny else {"epochs": 20, "train_images": 4000}
    profile_name = "smoke" if options.tiny else Path(__file__).parents[1] / "released" / "profiles" / "quick.yaml"
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        Path(folder, "deep.py").write_text(DEEP)

        def seconds(checkout, side, **values):
            arguments = [*settings(**common | values), "--profile", profile_name]
            environment = {"PYTHONPATH": str(Path(checkout).absolute()), "ROBUSTBOOK_HOME": f"{folder}/{side}"}
            return _command(*arguments, cwd=folder, **environment)

        def both(**values):
            return list(pool.map(functools.partial(seconds, **values), (ROOT, options.against), ("ours", "theirs")))

        if not options.tiny:
            both(epochs=1, measures="clean")  # decodes the data, and compiles
        for model in ("tiny",) if options.tiny else ("tiny", "lean", "deep.py:build"):
            ours, theirs = both(model=model, **sizes)
            yield line(
                f"a run of {model}, against {options.against}", theirs / ours, "1.5×", f"{ours:.0f} and {theirs:.0f} s"
            )


def _stage_times(runs):
    """The store is filled with made-up results, 15 rows to a measurement: only the bookkeeping is timed."""
    grids = profile.load("quick", {"augmentations": METHODS, "seeds": runs // 10})
    store = Store()
    tasks = plan.make(grids).tasks
    for task in tasks:
        for each in task.measurements:
            first = "corruption_error" if each.name == "corruptions" else each.name
            names = [first, *(f"{each.name}/{i}" for i in range(14))]
            rows = [Row(name, hash(task.run.key) % 100 / 100, 1) for name in names]
            store.put_result(task.run.key, each.key, Result(rows))

    def report():
        study = by_dataset(records.collect(tasks, store, {}))
        return scoreboard.experiments(study), notebook.show(study, "Table 2")

    stages = (
        lambda: [task.run.key for task in plan.make(grids).tasks],
        lambda: records.unfinished(tasks, store, {}),
        report,
    )
    return best_seconds(*stages, rounds=1 if runs < 300 else 3)


def growth(options):
    runs = 10 if options.tiny else 300
    usual = _stage_times(runs)
    seconds = _command("-p", "augmentations", METHODS, "-p", "seeds", str(runs // 10))
    yield f"The command finds a finished {runs}-run study done in {seconds:.1f} s"
    for stage, small, large in zip(("planning", "resuming", "reporting"), usual, _stage_times(10 * runs), strict=True):
        yield line(f"{stage}, time for ten times the runs", large / small, "≤ 10×", f"{small:.2f} and {large:.2f} s")


def reading(options):
    contenders = (lambda: csv_file.read([archive.RECORDED]), lambda: pd.read_csv(archive.RECORDED, low_memory=False))
    ours, theirs = best_seconds(*contenders, rounds=1 if options.tiny else 5)
    yield line("reading and checking the records, against a bare read_csv", theirs / ours, "none", f"{ours:.2f} s")
