"""How a study carries on from a file of records, and adds its own to it. No row or column of the file is lost."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from helpers.augment import methods
from helpers.common.checks import InputError
from helpers.common.outputs import spare_name
from helpers.common.terminal import say
from helpers.study import csv_file, plan, records
from helpers.study.earlier import Earlier, trainings
from helpers.study.plan import Task
from helpers.study.records import CELL, CURVE, SETTINGS, is_blank
from helpers.study.runs import RUN_KEY, Run
from helpers.study.settings import AXES
from helpers.study.store import Store


def _held(path: Path | None) -> csv_file.Sheet:
    """Anything other than records is refused rather than overwritten."""
    if path and path.is_dir():
        raise InputError(f"The records need the name of a file, but {path} is a folder.")
    return csv_file.load(path) if path and path.exists() and path.stat().st_size else csv_file.Sheet(records.table([]))


def earlier(output: Path | None, others: Sequence[str | Path]) -> Earlier:
    """The measurements that the output file, which need not exist, and the other files already hold."""
    return trainings(_held(output).rows, trainings(csv_file.read(others)))


def _is_in(rows: pd.DataFrame, others: pd.DataFrame, *columns: str) -> np.ndarray:
    ours, theirs = (pd.util.hash_pandas_object(frame[list(columns)], index=False) for frame in (rows, others))
    return ours.isin(theirs).to_numpy()


def _with_settings(held: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """Fills in the settings that older records lack, for the runs that this study knows."""
    known = found.drop_duplicates("run").set_index("run")[list(SETTINGS)].reindex(held.run).set_axis(held.index)
    fillable = held.run.isin(found.run)
    return held.assign(**{name: held[name].mask(is_blank(held[name]) & fillable, known[name]) for name in SETTINGS})


def _typed_over(held: pd.DataFrame, found: pd.DataFrame) -> np.ndarray:
    """The rows without a run's key for which the study has a value, under any settings that they give."""
    typed = held[~held.run.str.fullmatch(RUN_KEY)].reset_index(names="_row")
    pairs = typed.merge(found, on=[*CELL, "metric"], suffixes=("", "_found"))
    agree = (is_blank(pairs[name]) | (pairs[name] == pairs[f"{name}_found"]).fillna(False) for name in SETTINGS)
    return held.index.isin(pairs._row[np.all([each.to_numpy(bool) for each in agree], axis=0)])


def _outdated(tasks: Sequence[Task], rows: pd.DataFrame) -> np.ndarray:
    """Which rows claim one of this study's cells, but were made from other data, code or samples. So a file that is
    filled in pieces never mixes what its columns do not show. Rows of other cells are none of this study's business."""
    examples = {(task.run.data.name, task.run.settings, task.run.held_out): task.run for task in tasks}.values()
    known = {task.run.method.name: task.run.method for task in tasks}
    keys = {(task.run.data.name, each.name): each.key for task in tasks for each in task.measurements}
    current = {task.run.key for task in tasks}
    replaced = {replace(task.run, is_second_try=False).key for task in tasks} - current

    def is_alike(row: dict, run: Run) -> bool:
        named = ["dataset", *(axis for axis in AXES if axis != "train_images" or row["held_out"] == run.held_out)]
        return all(row[name] in (None, "", run.columns[name]) or run.columns[name] == "" for name in named)

    def is_stale(row: dict) -> bool:
        with suppress(InputError):  # a method that is not ours to judge
            place = {name: row[name] for name in ("label_smoothing", "seed", "held_out")}
            place["method"] = known.get(row["augmentation"]) or methods.parse(row["augmentation"]).resolved()
            nearest = [run for run in examples if (run.data.name, run.held_out) == (row["dataset"], row["held_out"])]
            alike = [run for run in nearest or examples if is_alike(row, run)]
            fitting = {replace(run, **place, is_second_try=again).key for run in alike for again in (False, True)}
            return bool(alike) and row["run"] not in fitting - replaced
        return False

    ours = rows.run.str.fullmatch(RUN_KEY)
    others = rows[ours & ~rows.run.isin(current)].drop_duplicates("run")[["run", *CELL, *AXES]].astype(object)
    stale = rows.run.isin(
        [row["run"] for row in others.where(others.notna(), None).to_dict("records") if is_stale(row)]
    )
    pairs = zip(rows.dataset, rows.measurement, strict=True)
    resampled = np.array([key != keys.get((dataset, key.split("-")[0]), key) for dataset, key in pairs], bool)
    return (stale | (ours & resampled)).to_numpy()


def _of_other_networks(tasks: Sequence[Task], rows: pd.DataFrame, store: Store) -> np.ndarray:
    """Which rows are of this study's runs, but of another training than the store's, whatever they measure."""
    ours = {(task.run.key, task.run.data.name) for task in tasks}
    curves = trainings(rows[rows.measurement == CURVE])
    held = ((run, each) for run in curves for each in curves[run] if (run, each.dataset) in ours)
    others = {(run, each.dataset) for run, each in held if not each.has_curve(store.rows(run, CURVE))}
    return np.array([place in others for place in zip(rows.run, rows.dataset, strict=True)], bool)


def update(path: Path, tasks: Sequence[Task], store: Store, taken: Earlier) -> pd.DataFrame:
    """Adds the tasks' records to what the file holds by now, and returns them. Rows that they contradict, or that
    are outdated, move to a file beside it."""
    path.resolve().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.resolve().with_name(f".{path.name}.lock")):
        sheet = _held(path)
        theirs = list(sheet.headings)
        found = plan.collect(tasks, store, trainings(sheet.rows, taken))
        held = _with_settings(sheet.rows, found)
        place = [*CELL, *SETTINGS, "metric", "run"]
        same = _is_in(held, found, *place, "measurement", "value", "reason")
        placeholder = (held.status != "ok") & _is_in(held, found, "run", "measurement")
        contradicted = _typed_over(held, found) | _is_in(held, found, *place)
        leaving = ~same & (placeholder | contradicted | _outdated(tasks, held))
        leaving |= _of_other_networks(tasks, held, store)
        if (valued := leaving & ((held.status == "ok") | (held[theirs] != "").any(axis=1))).any():
            replace(sheet, rows=held[valued], title="").save(aside := spare_name(path))
            say(f"Moved {valued.sum():,} rows to {aside}, since this study has other settings or values for them.")
        new = found[~_is_in(found, held[~leaving], *place)]
        remarks = held[leaving].drop_duplicates(place)[[*place, *theirs]]
        rows = pd.concat([held[~leaving], new.merge(remarks, "left", place)])
        replace(sheet, rows=rows).save(path)
    others = f", and kept {len(rows) - len(found):,} that it held" if len(rows) > len(found) else ""
    say(f"Wrote {len(found):,} records to {path}{others}.")
    return found
