"""The paper's own figures."""

from pathlib import Path

import pandas as pd

from helpers.augment.methods import TERMS, recorded
from helpers.study.records import table

SMOOTHED = 0.1  # the book's own: the paper never gives its ε


def figures() -> pd.DataFrame:
    """The 232 primary figures of Tables 1 to 9, with errors and accuracies as fractions."""
    return pd.read_csv(Path(__file__).with_name("paper.csv"))


def paper_records() -> pd.DataFrame:
    """Those figures as the records of one seed, with accuracies turned into errors.

    >>> from helpers import analysis
    >>> analysis.paper_records().query("metric == 'trace' and augmentation == 'erm'").value.item()
    540.89
    """
    rows = figures()
    accuracy = rows.metric == "domain_accuracy"
    rows = rows.assign(
        value=rows.value.mask(accuracy, 1 - rows.value),
        metric=rows.metric.mask(accuracy, "domain_error"),
        label_smoothing=rows.label_smoothing * SMOOTHED,
        method=rows.augmentation.map(lambda name: TERMS[name].label),
        note="Table " + rows.table.astype(str),
        seed=0,
    )
    return table(rows.drop(columns="table").sort_values("dataset", key=lambda name: name != "cifar10", kind="stable"))


def counterpart(method: str) -> str:
    """The paper's method that one of ours repeats or stands in for, or else our own."""
    family = recorded(method).family
    if (kind := TERMS.get(family)) is None or kind.addition:
        return method
    return kind.stands_in_for or family
