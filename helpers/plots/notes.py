"""What goes under a figure: the scale of the runs behind it, and their rows."""

import base64
import gzip
import re

import pandas as pd

from helpers.analysis.runs import WHOSE, cells, checked, in_words
from helpers.analysis.tables import samples, span
from helpers.plots.markup import Html, join, note, tag
from helpers.study import csv_file
from helpers.study.measures.entries import metric_named
from helpers.study.records import CELL, SETTINGS, incomplete_runs, table

OWNERS = {"yours": "Yours", "recorded": "Recorded", "paper": "The paper"}
MOST_PLAIN_BYTES = 4096  # more are compressed, to keep a page small


def title_of(cell: dict) -> str:
    """Such as "Yours: CIFAR-10, weight decay 0.005"."""
    owner = cell.get(WHOSE, "")
    return ": ".join(filter(None, [OWNERS.get(owner, owner), in_words(cell)]))


def _scale(runs: pd.DataFrame) -> str:
    layouts = {"epochs": "{} epochs", "steps": "{} steps", "train_images": "{} training images", "image_size": "{} px"}
    parts = [f"model {name}" for name in runs.model.unique() if name]
    parts += [layout.format(span(runs[name])) for name, layout in layouts.items() if runs[name].count()]
    seeds = runs.groupby(["augmentation", "label_smoothing"]).seed.nunique()
    return re.sub(r"\b(?<![,.])1 (epoch|seed)s", r"1 \1", ", ".join([*parts, f"{span(seeds)} seeds"]))


def _link(rows: pd.DataFrame, name: str) -> Html:
    """`--records` reads the file. It is in the page, so the link works wherever that is."""
    content = csv_file.as_bytes(rows[[*CELL, "metric", "value", "samples", "note", "method", *SETTINGS]])
    kind, name = "text/csv", re.sub(r"\W+", "-", name.lower()).strip("-") + ".csv"
    if len(content) > MOST_PLAIN_BYTES:
        kind, name, content = "application/gzip", f"{name}.gz", gzip.compress(content, mtime=0)
    address = f"data:{kind};base64,{base64.b64encode(content).decode()}"
    return tag("a", f"Download the {len(rows):,} rows.", href=address, download=name)


def about(records: pd.DataFrame, *metrics: str) -> Html:
    """A line for each cell that has the metrics: what was trained, on how many images it was measured, and its rows.

    A metric may have fields, as in `surface/{plane}/{down}/{across}`.

    >>> from helpers import plots, study
    >>> "500 steps" in plots.about(study.recorded().query("dataset == 'pacs'"), "domain_error").source
    True
    """
    records = table(checked(records))
    ours = records[records[WHOSE] != "paper"] if WHOSE in records else records
    parts = [part for metric in map(metric_named, metrics) for part in (metric, *metric.mean_of)]
    wanted = {name for name in ours.metric.unique() if any(part.fields_in(name) is not None for part in parts)}
    lines = []
    for cell, runs in cells(ours[ours.metric.isin(wanted) | (ours.status != "ok")]):
        rows = runs[runs.metric.isin(wanted)]
        owner = f"{OWNERS.get(cell[WHOSE], cell[WHOSE])}. " if WHOSE in cell else ""
        text = f"{in_words(cell)}: {_scale(runs)}. {samples(rows, metrics)} "
        if len(gaps := incomplete_runs(runs)):
            text += f"Measurements are missing for {len(gaps)} run(s): {gaps.reason.iloc[0] or 'they have not run'}. "
        name = f"{owner} {in_words(cell)} {' '.join(metric.partition('/{')[0] for metric in metrics[:2])}"
        lines.append(note(tag("strong", owner), text, _link(rows, name) if len(rows) else ""))
    return join(lines)
