"""Records: one tidy row for each number."""

from collections.abc import Iterable, Sequence

import pandas as pd

from helpers.common.checks import InputError
from helpers.common.terminal import say
from helpers.study.metrics import Metric
from helpers.study.settings import AXES, TYPES

CELL = ("dataset", "augmentation", "label_smoothing", "seed", "held_out")
READING = ("metric", "value", "samples", "standard_error", "note")
PROVENANCE = ("version", "torch", "device", "hardware", "precision")
SETTINGS = tuple(axis for axis in AXES if axis not in PROVENANCE)  # `precision` says what `auto` came to
COLUMNS = (
    *("run", *CELL, *READING, "status", "reason", "method", *SETTINGS),
    *(*PROVENANCE, "measurement", "measurement_rows"),
)
DTYPES = (
    dict.fromkeys(COLUMNS, "str")
    | dict.fromkeys(("label_smoothing", "value", "standard_error"), "float64")
    | dict.fromkeys(("seed", "samples", "measurement_rows"), "Int64")
    | {name: {int: "Int64", float: "float64", bool: "boolean", str: "str"}[TYPES[name]] for name in SETTINGS}
)
WANTED = {"float64": "a plain number", "Int64": "a plain number, and a whole one", "boolean": "true or false"}

# Training leaves its curve as a measurement that no study asks for, since a run without one need not train again.
CURVE = "training-curve"
TRAINING_LOSS = Metric("training_loss/{step}", "training loss", scale="log")


def table(rows: Iterable[dict] | pd.DataFrame) -> pd.DataFrame:
    """With every column in its type, and then any of the user's own. What the rows lack is left blank."""
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows), dtype=object)
    frame = frame.reindex(columns=[*COLUMNS, *frame.columns.difference(COLUMNS, sort=False)])
    kinds, has_gaps = frame.dtypes, frame.isna().any()
    for column, kind in DTYPES.items():
        if kinds[column].name == kind and not (kind == "str" and has_gaps[column]):
            continue
        try:
            frame[column] = (frame[column].astype(object).fillna("") if kind == "str" else frame[column]).astype(kind)
        except (TypeError, ValueError):
            raise InputError(f"Each value in the records' column {column} must be {WANTED[kind]}.") from None
    frame["status"] = frame.status.str.lower().replace("", "ok")
    frame["method"] = frame.method.mask(frame.method == "", frame.augmentation)
    return frame


def is_blank(column: pd.Series) -> pd.Series:
    """Older records, and rows that were typed in, lack some settings."""
    return column.isna() | (column.astype(object) == "") if column.dtype.kind == "O" else column.isna()


def rows_of(measurement: str, readings: Sequence[Sequence], provenance: dict[str, str]) -> list[dict]:
    """From the `row` of each of a measurement's readings."""
    shared = {"measurement": measurement, "status": "ok", "measurement_rows": len(readings), **provenance}
    return [shared | dict(zip(READING, row, strict=True)) for row in readings]


def gap(measurement: str, failure: str = "") -> list[dict]:
    """A measurement that failed or has not run yet leaves one row with no value, so that tables can show the gap."""
    status = "failed" if failure else "pending"
    return [{"measurement": measurement, "metric": measurement.partition("-")[0], "status": status, "reason": failure}]


def is_whole(rows: list[dict] | None) -> bool:
    return rows is not None and all(row["status"] == "ok" for row in rows)


def incomplete_runs(records: pd.DataFrame) -> pd.DataFrame:
    """A row for each run that lacks a measurement."""
    return records[records.status != "ok"].drop_duplicates("run")


def say_failures(records: pd.DataFrame) -> None:
    swept = [axis for axis in SETTINGS if (records.groupby(list(CELL))[axis].nunique() > 1).any()]
    for row in incomplete_runs(records).itertuples():
        place = ", ".join([row.dataset, *(f"{axis} {getattr(row, axis)}" for axis in swept), row.augmentation])
        cell = f"{place}, smoothing {row.label_smoothing:g}, seed {row.seed}"
        say(f"{row.status.capitalize()}: {cell}, {row.metric}: {row.reason or 'it has not run'}")
