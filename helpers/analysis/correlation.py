"""Rank correlation between two metrics, across the recipes of a study."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata

from helpers.analysis.comparison import by_seed
from helpers.analysis.intervals import Interval
from helpers.analysis.runs import cells, in_words, values
from helpers.common.checks import InputError
from helpers.study.measures.flatness import TOO_FEW

FEWEST_RECIPES = 4  # the interval's variance has n − 3 below the line


def _spearman(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column. A constant has no order, and gets 0."""
    a, b = (rankdata(each, axis=0) - (len(each) + 1) / 2 for each in (first, second))
    spread = np.sqrt((a**2).sum(0) * (b**2).sum(0))
    return (a * b).sum(0) / np.where(spread > 0, spread, 1)


def rank_correlation(first: np.ndarray, second: np.ndarray, given: np.ndarray | None = None) -> Interval:
    """Each is shaped (recipes, seeds). Runs of one seed share their initial weights and their noise, so they are ranked
    only against each other. Seeds that repeat a ranking add no recipes, so the interval counts the recipes alone."""
    count, seeds = first.shape
    rhos = _spearman(first, second)
    if given is not None:
        a, b = _spearman(first, given), _spearman(second, given)
        with np.errstate(all="ignore"):  # nothing is left of a ranking that `given` repeats
            rhos = (rhos - a * b) / np.sqrt((1 - a**2) * (1 - b**2))
        count -= 1
    rho = float(rhos.mean())
    if count < FEWEST_RECIPES or not math.isfinite(rho):
        return Interval(rho, math.nan, math.nan, seeds)
    limit = 1 - 6 / (count**3 - count)  # a perfect ρ has no finite z, so it counts as halfway to the next possible one
    z = np.arctanh(np.clip(rho, -limit, limit))
    half = norm.ppf(0.975) * math.sqrt((1 + rho**2 / 2) / (count - 3))
    return Interval(rho, min(rho, math.tanh(z - half)), max(rho, math.tanh(z + half)), seeds)


def correlate(records: pd.DataFrame, first: str, second: str, given: str | None = None) -> Interval:
    """Spearman's ρ across methods and smoothings within each seed, averaged over the seeds: `.mean`, `.low`, `.high`.

    With `given`, it is the partial correlation. The 95 % interval is Bonett and Wright's (2000), and needs four
    recipes. The records must be of one cell. A recipe that lacks a metric is left out; a missing run gives NaN.

    >>> from helpers import analysis, study
    >>> rows = study.recorded().query("dataset == 'cifar10-subset'")
    >>> [round(analysis.correlate(rows, "trace", "corruption_error", fit).mean, 2) for fit in (None, "train_error")]
    [-0.55, -0.01]
    """
    metrics = [first, second, *filter(None, [given])]
    runs = pd.concat(values(records, metric) for metric in metrics)
    if len(found := [in_words(cell) for cell, _ in cells(runs)]) > 1:
        raise InputError(f"These records have several cells ({'; '.join(found[:3])}); keep the rows of one.")
    tables = [
        {
            recipe: {seed: np.mean(parts) for seed, parts in by_seed(own, set()).items()}
            for recipe, own in runs[runs.metric == metric].groupby(["augmentation", "label_smoothing"])
        }
        for metric in metrics
    ]
    wide = pd.concat([pd.DataFrame(table).T for table in tables], axis=1, keys=range(len(metrics)))
    columns = [wide[index].reindex(columns=runs.seed.unique()) for index in range(len(metrics))] if wide.size else []
    if not columns or not (is_measured := np.all([each.notna().any(axis=1) for each in columns], axis=0)).any():
        return Interval(math.nan, math.nan, math.nan, 0)
    correlation = rank_correlation(*(each[is_measured].to_numpy() for each in columns))
    is_unranked = runs.note.str.contains(TOO_FEW).any()
    return replace(correlation, obstacle="a few images carry the value" if is_unranked else "")
