"""A study's results to take away: text for the terminal, tables as CSV and LaTeX, and figures as PDF and SVG."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from helpers import analysis, plots
from helpers.analysis.numbers import heading
from helpers.analysis.runs import WHOSE, cells, checked, in_words
from helpers.analysis.tables import UNRANKED, samples, span
from helpers.common import outputs
from helpers.common.checks import InputError
from helpers.plots import latex
from helpers.study import csv_file
from helpers.study.measures.entries import metric_named
from helpers.study.measures.tracked import TRACKED
from helpers.study.records import table as tidied

__all__ = ["save"]

NAMES = ("verdicts.csv", "verdicts.tex")
MOST_TRAINING_ERROR = 0.02
_GROUPS = {  # each table begins with the clean error
    "Errors": ("train_error", "train_loss", "corruption_error", "domain_error"),
    "Flatness": ("trace", "lambda_max", "pac_bayes", "lpf", "eps_sharpness"),
    "The parts of curvature": ("weight_norm", "impurity", "adaptive_trace", "matched_trace"),
    "Attacks": tuple(f"{norm}/{name}" for norm in ("linf", "l2") for name in ("pgd_error", "worst_error")),
    "Distances to the boundary": ("linf/median_distance", "l2/median_distance"),
}
_COLUMNS = 3  # of changes, whose intervals are wide
_FEW = f"{UNRANKED} Untestable: a few images carry the value, so the sample is too small to rank by."


def _tables(records: pd.DataFrame) -> Iterator[tuple[str, tuple[str, ...], pd.DataFrame]]:
    """For each group of metrics that was measured: its title, its metrics, and their absolute values."""
    measured = {"domain_error" if name.startswith("domain_error/") else name for name in records.metric.unique()}
    for title, metrics in _GROUPS.items():
        if measured & {*metrics, *["clean_error"] * (title == "Errors")}:
            yield title, ("clean_error", *metrics), analysis.table(records, "clean_error", *metrics)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """Its index becomes columns, but for a smoothing that is zero throughout."""
    table = table.reset_index()
    return (
        table.assign(Smoothing=table.Smoothing.map("{:g}".format))
        if table.Smoothing.any()
        else table.drop(columns="Smoothing")
    )


def _unfitted(records: pd.DataFrame) -> Iterator[str]:
    for cell, runs in cells(analysis.values(records, "train_error")) if (records.metric == "trace").any() else ():
        errors = runs.groupby("method", sort=False).value.mean()
        if len(loose := errors[errors > MOST_TRAINING_ERROR]):
            yield (
                f"On {in_words(cell)}, over {100 * MOST_TRAINING_ERROR:g} % of the training images are wrong for "
                f"{', '.join(loose.index)}. Curvature there reflects the fit, and not a minimum."
            )


def as_text(records: pd.DataFrame, verdicts: pd.DataFrame) -> str:
    lines = ["Means over seeds, ± half their 95 % interval."]
    for title, _, table in _tables(records):
        for cell, rows in table.groupby(level="Data", sort=False):
            lines += [f"\n{title}, on {cell}", _flat(rows).drop(columns="Data").to_string(index=False)]
    lines += [_FEW] * any(UNRANKED in line for line in lines) + list(_unfitted(records))
    if verdicts.empty:
        needs = "they need ERM and another method, or smoothing 0 and a value above it"
        return "\n".join([*lines, f"\nNo verdicts on the paper's claims: {needs}."])
    lines.append("\nThe paper's claims. Each change has its 95 % interval over seeds, uncorrected for their number.")
    several = verdicts.duplicated(["claim", "cell", "method"], keep=False)
    names = verdicts.method.mask(several, verdicts.method + ", ε = " + verdicts.label_smoothing.map("{:g}".format))
    for (cell, claim), rows in verdicts.assign(name=names).groupby(["cell", "claim"], sort=False):
        lines.append(f"\n{claim}, on {cell}")
        for row in rows.itertuples():
            why = f" ({row.why})" * bool(row.why)
            lines.append(f"  {row.name:<{names.str.len().max()}}  {row.verdict:<10}  {row.change}{why}")
    return "\n".join(lines)


def _latex(records: pd.DataFrame, verdicts: pd.DataFrame) -> Iterator[str]:
    for cell, runs in cells(records):
        seeds = span(runs.groupby(["method", "label_smoothing"]).seed.nunique())
        spread = "One seed, so no intervals." if seeds == "1" else f"Means of {seeds} seeds ± half their 95 % interval."
        for title, metrics, table in _tables(runs):
            caption = f"{title} on {in_words(cell)}. {spread} {samples(runs, metrics)}"
            few = f" {_FEW}" * bool(table.map(lambda text: UNRANKED in text).any(axis=None))
            yield latex.table(_flat(table).drop(columns="Data"), caption + few)
    for (cell, cause), rows in verdicts.groupby(["cell", "cause"], sort=False):
        baseline = "ERM" if cause == "Augmentation" else "hard labels under the same method"
        reasons = (f"Untestable: {why}." for why in rows[rows.verdict == "untestable"].why.unique())
        caption = f"Changes on {cell} from {baseline}, paired by seed, with 95 % intervals. {' '.join(reasons)}"
        changes = _changes(rows)
        for start in range(0, changes.shape[1], _COLUMNS):
            yield latex.table(_flat(changes.iloc[:, start : start + _COLUMNS]), caption)


def _changes(verdicts: pd.DataFrame) -> pd.DataFrame:
    found: dict[tuple, dict[str, str]] = {}
    for row in verdicts.itertuples():
        change = "untestable" if row.verdict == "untestable" else row.change
        found.setdefault((row.method, row.label_smoothing), {})[heading(metric_named(row.metric).label)] = change
    index = pd.MultiIndex.from_tuples(list(found), names=["Method", "Smoothing"])
    return pd.DataFrame(list(found.values()), index).fillna("")


def save(records: pd.DataFrame, folder: str | Path) -> None:
    """Writes verdicts.csv, verdicts.tex and figures/, as `robustbook study --output` does.

    The tables and figures name each method by the column `method`, so change that to use your own labels.

    >>> from helpers import export, study
    >>> records = study.recorded().query("dataset == 'pacs'")
    >>> export.save(records.replace({"method": {"ERM": "Baseline"}}), "results")
    """
    records = tidied(checked(records))
    if WHOSE in records and records[WHOSE].nunique() > 1:
        raise InputError("These records have several owners in `whose`; save each one's in a folder of its own.")
    publish(records, analysis.verdicts(records), Path(folder))


def publish(records: pd.DataFrame, verdicts: pd.DataFrame, folder: Path) -> None:
    figures = {
        f"{cell} {cause} {metric}": plots.forest(rows)
        for (cell, cause, metric), rows in verdicts.groupby(["cell", "cause", "metric"], sort=False)
    }
    if records.metric.str.startswith("tracked/").any():
        figures |= {f"tracked {name}": plots.tracked(records, name) for name in TRACKED}
    contents = dict(
        zip(NAMES, [csv_file.as_bytes(verdicts), "\n".join(_latex(records, verdicts)).encode()], strict=True)
    )
    for name, drawing in figures.items():
        stem = re.sub(r"[^\w.]+", "-", name.lower()).strip("-.")
        for form in ("pdf", "svg"):
            contents |= {f"figures/{file}": content for file, content in drawing.as_files(stem, form).items()}
    outputs.publish(folder, contents, "study")
