"""Stored runs that open, but are never reused.

Release 0.2.0 ruined a hard-label network in bfloat16 if a measure of its smoothed twin asked for it first. Nothing
tells such a run from a sound one, so each that it could be is trained again, under a key of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

from helpers.study.plan import Task
from helpers.study.records import CURVE, Earlier
from helpers.study.runs import Run
from helpers.study.store import Result, Store


def _is_suspect(result: Result | None) -> bool:
    return result is not None and (result.provenance["version"], result.provenance["precision"]) == (
        "0.2.0",
        "bfloat16",
    )


def avoided(tasks: Sequence[Task], store: Store, earlier: Earlier) -> list[Task]:
    suspects = {run for (run, _), result in earlier.items() if _is_suspect(result)}
    known = {run for run, _ in earlier} | set(store.runs())

    def sound(run: Run) -> Run:
        if run.label_smoothing:
            return run
        again = replace(run, is_second_try=True)
        return again if run.key in suspects or again.key in known or _is_suspect(store.result(run.key, CURVE)) else run

    return [replace(task, run=sound(task.run), twin=sound(task.twin)) for task in tasks]
