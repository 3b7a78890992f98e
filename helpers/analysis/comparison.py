"""Any two parts of a study, set against each other."""

from typing import Any

import pandas as pd

from helpers.analysis.effects import Effect
from helpers.analysis.results import GRID, Results
from helpers.augment import methods
from helpers.common.checks import InputError, unknown
from helpers.study.measures.entries import metric_named
from helpers.study.records import COLUMNS, table

_SHARED = ("dataset", "augmentation", "label_smoothing", "model", "epochs", "steps", "train_images", "image_size")


def _where(rows: pd.DataFrame, column: str, value: Any) -> pd.DataFrame:
    if column not in COLUMNS:
        raise unknown("column", column, COLUMNS)
    if column == "augmentation":
        value = methods.recorded(value).name
    if (chosen := rows[rows[column] == value]).empty:
        raise unknown(column, value, map(str, rows[column].unique()))
    return chosen


def _by_seed(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A row for each seed, and a column for each held-out domain."""
    if several := [column for column in _SHARED[:3] if rows[column].nunique() > 1]:
        options = ", ".join(map(str, rows[several[0]].unique()))
        raise InputError(f"These records have several values of {several[0]} ({options}); choose with {several[0]}=.")
    parts = metric_named(metric).mean_of
    needed = rows.metric.isin([metric, *(name for part in parts for name in part.select(rows).metric)])
    # A run that lacks the metric keeps one row, so that it shows as a gap.
    rows = pd.concat([rows[needed], rows.drop_duplicates(GRID).assign(metric="", value=0.0)])
    if rows.drop_duplicates([*GRID, "metric", "value"]).duplicated([*GRID, "metric"]).any():
        differing = [column for column in (*_SHARED, "samples") if rows[rows.metric != ""][column].nunique() > 1]
        cure = f"choose with {differing[0]}=" if differing else "keep the rows of one study"
        raise InputError(f"These records hold {metric} under several settings; {cure}.")
    results = Results("", rows.drop_duplicates([*GRID, "metric"]))
    return results.by_domain(metric_named(metric), *rows[GRID[:2]].iloc[0])


def compare(records: pd.DataFrame, metric: str, **columns: Any) -> Effect:
    """The second of a pair against the first, paired by seed: `.effect`, `.low`, `.high` and `.verdict`.

    One keyword gives the pair, and any others choose rows, as in `dataset="cifar10"`. Unless told otherwise, it takes
    ERM and the least smoothing. An error's effect is a difference. That of curvature, a loss or a distance is
    relative: 0.5 is half as much again. The interval is Student's, at 95 %. The verdict is on the claim that the second
    is lower: holds, fails, no effect, undecided, or untestable, and then `.obstacle` says why. Seeds that only one side
    ran are left out, but a failed run, or a domain that only one side held out, leaves the effect unknown.

    >>> from helpers import analysis, study
    >>> rows = study.recorded()
    >>> found = analysis.compare(rows, "corruption_error", dataset="cifar10-subset", augmentation=("erm", "augmix"))
    >>> round(found.effect, 3), found.verdict
    (-0.035, 'holds')
    """
    pairs = {name: value for name, value in columns.items() if isinstance(value, tuple | list)}
    if len(pairs) != 1 or len(next(iter(pairs.values()))) != 2:
        raise InputError('Name one pair to compare, as in augmentation=("erm", "augmix") or label_smoothing=(0, 0.1).')
    ((varied, pair),) = pairs.items()
    rows = table(records)
    for column in columns.keys() - {varied}:
        rows = _where(rows, column, columns[column])
    if "augmentation" not in columns and (rows.augmentation == "erm").any():
        rows = _where(rows, "augmentation", "erm")
    if "label_smoothing" not in columns:
        rows = _where(rows, "label_smoothing", rows.label_smoothing.min())
    sides = [_where(rows, varied, value) for value in pair]
    if varied != "dataset" and (shared := set(sides[0].dataset) & set(sides[1].dataset)):
        sides = [side[side.dataset.isin(shared)] for side in sides]
    elif varied != "dataset":
        raise InputError(f"{pair[0]!r} and {pair[1]!r} were run on no data set in common.")
    first, second = (_by_seed(side, metric) for side in sides)
    if first.isna().all(axis=None) and second.isna().all(axis=None) and (rows.status == "ok").all():
        raise unknown("metric", metric, rows.metric.unique())
    if (seeds := first.index.intersection(second.index)).empty:
        raise InputError(f"{pair[0]!r} and {pair[1]!r} have no seed in common, so they cannot be paired.")
    before, after = (side.loc[seeds].mean(axis=1, skipna=False) for side in first.align(second))
    return Effect.between(before, after, metric_named(metric))
