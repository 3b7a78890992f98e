"""One metric of the records, with a row for each run; and the cells of a grid."""

from collections.abc import Iterator

import pandas as pd

from helpers.common.checks import InputError
from helpers.data import catalogue
from helpers.study.measures.entries import metric_named
from helpers.study.measures.errors import DOMAIN
from helpers.study.records import CELL, COLUMNS, SETTINGS, is_blank, table

WHOSE = "whose"  # an optional column, which keeps your records apart from the recorded ones and the paper's
# What may differ without being an axis: each held-out domain leaves its own images, and seeds run on any machine.
_WITHIN = {"train_images": ["held_out"], "precision": ["seed", "held_out"]}


def checked(records: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(records, pd.DataFrame):
        raise InputError(f"The records must be a DataFrame, as from study.run or pd.read_csv, not {records!r:.60}.")
    needed = ("dataset", "augmentation", "label_smoothing", "seed", "metric", "value")
    if lacking := [name for name in needed if name not in records]:
        raise InputError(f"The records lack the column(s) {', '.join(lacking)}.")
    for name in needed[2:4]:
        if (blank := records[name].isna()).any():
            raise InputError(f"Row {blank.idxmax()} of the records has no {name}. Fill it in, or drop the row.")
    return records


def together(**owners: pd.DataFrame) -> pd.DataFrame:
    """Several sets of records as one table, whose column `whose` holds each keyword. Comparisons never cross owners.

    >>> from helpers import analysis, study
    >>> analysis.together(recorded=study.recorded(), paper=analysis.paper_records()).whose.unique().tolist()
    ['recorded', 'paper']
    """
    for name, records in owners.items():
        if len(checked(records)) and "status" in records and (records.status == "failed").all():
            raise InputError(f"None of the runs in `{name}` has a result. The first: {records.reason.iloc[0]}")
    return table(pd.concat([checked(rows).assign(**{WHOSE: name}) for name, rows in owners.items()], ignore_index=True))


def values(records: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A row for each run, with its settings and its `value` of the metric, which is NaN if the run lacks one.

    It also knows the means that records hold in parts: domain_error, noise_corruption_error, other_corruption_error.

    >>> from helpers import analysis, study
    >>> errors = analysis.values(study.recorded().query("dataset == 'pacs'"), "domain_error")
    >>> errors.groupby("augmentation").value.mean().round(2)["erm"].item()
    0.29
    """
    checked(records)
    place = [name for name in (WHOSE, "run", *CELL, *SETTINGS) if name in records]
    place += own_axes(records, place)
    run = records.groupby(place, dropna=False, sort=False).ngroup().to_numpy()
    records = records.set_axis(run)
    found = records[records.metric == metric]
    if parts := metric_named(metric).mean_of:
        rest = records[~records.index.isin(found.index)]
        found = pd.concat([found, _means(pd.concat(part.select(rest)[records.columns] for part in parts))])
    lacking = records[~records.index.isin(found.index)]
    if "status" in lacking:  # a failure says more than the run's other rows
        lacking = lacking.sort_values("status", key=lambda status: status == "ok", kind="stable")
    gaps = lacking[~lacking.index.duplicated()].assign(value=float("nan"), note="")
    runs = table(pd.concat([found, gaps]).sort_index(kind="stable").reset_index(drop=True)).assign(metric=metric)
    domain = (DOMAIN.fields_in(metric) or {}).get("domain")
    return runs[runs.held_out.isin(["", domain])] if domain else runs


def _means(parts: pd.DataFrame) -> pd.DataFrame:
    """By the index, which is the run. One that lacks a part which others of its data set have gets no mean."""
    by_run = parts.value.astype(float).groupby(level=0)
    means = parts[~parts.index.duplicated()].assign(value=by_run.mean(), standard_error=float("nan"))
    counts = by_run.count().reindex(means.index)
    return means.assign(value=means.value.where(counts == counts.groupby(means.dataset).transform("max")))


def differing(runs: pd.DataFrame) -> list[str]:
    """The training settings in which these runs are known to differ."""

    def differs(name: str) -> bool:
        column = runs[name]
        if name in ("epochs", "steps"):  # a run has one or the other
            column = column.mask(column.isna() & (runs.epochs.notna() | runs.steps.notna()), 0)
        known = ~is_blank(column) & (name != "model" or column != runs.augmentation)  # an audit's are its methods
        within = [runs[each][known] for each in _WITHIN.get(name, [])]
        return bool((column[known].groupby(within).nunique() > 1).any() if within else column[known].nunique() > 1)

    return [name for name in (*SETTINGS, "precision") if len(runs[name].unique()) > 1 and differs(name)]


def own_axes(runs: pd.DataFrame, settled: list[str]) -> list[str]:
    """The user's columns that tell apart runs which the others do not."""
    axes: list[str] = []
    for name in runs.columns.difference([*COLUMNS, WHOSE], sort=False):
        runs = runs[runs.value.notna()]
        place = [*runs.columns.intersection(CELL), "metric", *settled, *axes]
        if runs.duplicated([*place, name]).sum() < runs.duplicated(place).sum():
            axes.append(name)
    return axes


def images_asked(runs: pd.DataFrame) -> pd.Series:
    """`train_images`, or "all" where each held-out domain has left its own number."""
    domains = runs.groupby(["dataset", "train_images"], dropna=False).held_out.transform("nunique")
    is_all = domains < runs.groupby("dataset").held_out.transform("nunique")
    return runs.train_images.astype(object).mask(is_all, "all")


def cells(runs: pd.DataFrame, apart_from: tuple[str, ...] = ()) -> Iterator[tuple[dict, pd.DataFrame]]:
    """Each set of runs that share their data and their settings, with what sets it apart."""
    outer = [name for name in (WHOSE, "dataset") if name in runs and name not in apart_from]
    runs = runs.reset_index(drop=True)
    for names, rows in runs.groupby(outer, sort=False, dropna=False) if outer else [((), runs)]:
        axes = [name for name in differing(rows) if name not in apart_from]
        axes += own_axes(rows, [*axes, *apart_from])
        keys = [images_asked(rows) if name == "train_images" else rows[name] for name in axes]
        for settings, cell in rows.groupby(keys, sort=False, dropna=False) if axes else [((), rows)]:
            yield dict(zip([*outer, *axes], [*names, *settings], strict=True)), cell


def in_words(cell: dict) -> str:
    """Such as "CIFAR-10, weight decay 0.005"."""
    settings = (
        f"{name.replace('_', ' ')} {value:{'g' * isinstance(value, float)}}"
        for name, value in cell.items()
        if name not in (WHOSE, "dataset") and not pd.isna(value) and value != ""
    )
    return ", ".join(filter(None, [catalogue.title(cell.get("dataset", "")), *settings]))
