"""Absolute values, with a row for each method."""

import pandas as pd

from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_value, heading
from helpers.analysis.runs import cells, in_words, values
from helpers.study.measures.entries import metric_named
from helpers.study.measures.flatness import TOO_FEW

UNRANKED = "†"


def table(records: pd.DataFrame, *metrics: str) -> pd.DataFrame:
    """Each metric's mean over seeds ± half its 95 % interval, as text. One that was not measured is left out.

    There is a row for each data set, cell of a sweep, method and smoothing. A † marks too few images to rank by.

    >>> from helpers import analysis, study
    >>> analysis.table(study.recorded().query("dataset == 'pacs'"), "domain_error").iloc[0, 0]
    '29.0 ± 4.8'
    """
    found: dict[tuple, dict[str, str]] = {}
    for metric in map(metric_named, metrics):
        for cell, runs in cells(values(records, metric.name)):
            for recipe, own in runs.groupby(["method", "label_smoothing"], sort=False):
                if own.value.notna().any() or (runs.value.notna().any() and (own.status != "ok").any()):
                    seeds = own.value.groupby(own.seed).agg(lambda domains: domains.mean(skipna=False))
                    text = as_value(Interval.of(seeds), metric.percent) + UNRANKED * any(TOO_FEW in n for n in own.note)
                    found.setdefault((in_words(cell), *recipe), {})[heading(metric.label, metric.percent)] = text
    index = pd.MultiIndex.from_tuples(list(found), names=["Data", "Method", "Smoothing"])
    return pd.DataFrame(list(found.values()), index).fillna("")
