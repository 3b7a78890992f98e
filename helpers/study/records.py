"""Records: one tidy row for each number."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from helpers.common.checks import InputError
from helpers.common.terminal import say
from helpers.study.metrics import Metric, Row
from helpers.study.plan import Task
from helpers.study.settings import AXES
from helpers.study.store import Result, Store

CELL = ("dataset", "augmentation", "label_smoothing", "seed", "held_out")
PROVENANCE = ("version", "torch", "device", "hardware", "precision")
SETTINGS = tuple(axis for axis in AXES if axis not in PROVENANCE)  # `precision` says what `auto` came to
COLUMNS = (
    *("run", *CELL, *Row._fields, "status", "reason", "method", *SETTINGS),
    *(*PROVENANCE, "measurement", "measurement_rows"),
)
WHOLE = (
    *("seed", "samples", "measurement_rows"),
    *("epochs", "steps", "train_images", "image_size", "batch_size", "validate_every"),
)
NUMERIC = ("label_smoothing", "value", "standard_error", "learning_rate", "weight_decay", "augmented_share", *WHOLE)
FLAGS = ("flip", "freeze_batch_norm")

# Training leaves its curve as a measurement that no study asks for, since a run without one need not train again.
CURVE = "training-curve"
TRAINING_LOSS = Metric("training_loss/{step}", "training loss", scale="log")

Earlier = dict[tuple[str, str], Result]  # by the keys of a run and a measurement


def table(rows: Iterable[dict] | pd.DataFrame) -> pd.DataFrame:
    """With every column in its type, and then any of the user's own. What the rows lack is left blank."""
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows), dtype=object)
    frame = frame.reindex(columns=[*COLUMNS, *frame.columns.difference(COLUMNS, sort=False)])
    for column in COLUMNS:
        kind = "boolean" if column in FLAGS else "Int64" if column in WHOLE else float if column in NUMERIC else str
        try:
            frame[column] = (frame[column].astype(object).fillna("") if kind is str else frame[column]).astype(kind)
        except (TypeError, ValueError):
            wanted = "true or false" if column in FLAGS else f"{'whole ' * (column in WHOLE)}numbers"
            raise InputError(f"The records' column {column} must hold {wanted}.") from None
    frame["status"] = frame.status.str.lower().replace("", "ok")
    frame["method"] = frame.method.mask(frame.method == "", frame.augmentation)
    return frame


def is_blank(column: pd.Series) -> pd.Series:
    """Older records, and rows that were typed in, lack some settings."""
    return column.isna() | (column.astype(object) == "") if column.dtype.kind == "O" else column.isna()


def rows_of(measurement: str, result: Result | None) -> list[dict]:
    """A measurement that failed or has not run yet leaves one row with no value, so that tables can show the gap."""
    if result is None or result.failure:
        outcome = {"status": "failed", "reason": result.failure} if result else {"status": "pending"}
        return [{"measurement": measurement, "metric": measurement.partition("-")[0], **outcome}]
    shared = {"measurement": measurement, "status": "ok", "measurement_rows": len(result.rows), **result.provenance}
    return [shared | row._asdict() for row in result.rows]


def whole_measurements(records: pd.DataFrame) -> Earlier:
    """What a study can carry on from. It stays out of the store, since anyone may have edited it."""
    groups: dict[tuple[str, str], list[dict]] = {}
    for row in records[(records.status == "ok") & records.measurement_rows.notna()].to_dict("records"):
        groups.setdefault((row["run"], row["measurement"]), []).append(row)
    found = {}
    for key, rows in groups.items():
        distinct: dict[str, Row] = {}
        for row in rows:  # a user's own row, begun as a copy of ours, comes after it
            distinct.setdefault(row["metric"], Row(*(row[name] for name in Row._fields)))
        if len(distinct) >= (count := rows[0]["measurement_rows"]):
            found[key] = Result(list(distinct.values())[:count], {name: rows[0][name] for name in PROVENANCE})
    return found


def _result(run: str, measurement: str, store: Store, earlier: Earlier) -> Result | None:
    stored = store.result(run, measurement)
    return stored if stored and not stored.failure else earlier.get((run, measurement), stored)


def unfinished(tasks: Sequence[Task], store: Store, earlier: Earlier) -> list[Task]:
    def left(task: Task) -> Task:
        wanted = (each for each in task.measurements if (task.run.key, each.key) not in earlier)
        return replace(task, measurements=tuple(each for each in wanted if not store.is_done(task.run.key, each.key)))

    return [task for task in map(left, tasks) if task.measurements]


def collect(tasks: Sequence[Task], store: Store, earlier: Earlier) -> pd.DataFrame:
    rows = []
    for task in tasks:
        columns = task.run.columns
        for key in (*(each.key for each in task.measurements), CURVE):
            if (result := _result(task.run.key, key, store, earlier)) or key != CURVE:
                rows += [columns | row for row in rows_of(key, result)]
    return table(rows)


def incomplete_runs(records: pd.DataFrame) -> pd.DataFrame:
    """A row for each run that lacks a measurement."""
    return records[records.status != "ok"].drop_duplicates("run")


def say_failures(records: pd.DataFrame) -> None:
    swept = [axis for axis in SETTINGS if (records.groupby(list(CELL))[axis].nunique() > 1).any()]
    for row in incomplete_runs(records).itertuples():
        place = ", ".join([row.dataset, *(f"{axis} {getattr(row, axis)}" for axis in swept), row.augmentation])
        cell = f"{place}, smoothing {row.label_smoothing:g}, seed {row.seed}"
        say(f"{row.status.capitalize()}: {cell}, {row.metric}: {row.reason or 'it has not run'}")
