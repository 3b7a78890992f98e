"""One data set's records, arranged by method, smoothing and seed."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from helpers.report.markup import counted

GRID = ["augmentation", "label_smoothing", "seed", "held_out"]
MEAN_OVER_DOMAINS = "domain_error"
NOISE_ERROR, OTHER_ERROR = "noise_corruption_error", "other_corruption_error"
PAPER, RECORDED, BUILD = SOURCES = ("The paper", "Recorded", "This build")
TITLES = {
    "cifar10": "CIFAR-10",
    "cifar10-subset": "CIFAR-10 subset",
    "cifar100": "CIFAR-100",
    "tinyimagenet": "Tiny ImageNet",
    "pacs": "PACS",
    "vlcs": "VLCS",
    "officehome": "OfficeHome",
}


def term_names(method: str) -> list[str]:
    """`augmix+ball@2` gives augmix and ball."""
    return [term.partition("@")[0] for term in method.split("+")]


def family(method: str) -> str:
    """A method without its settings and its consistency loss: `augmix+jsd+ball@2` gives augmix+ball."""
    return "+".join(name for name in term_names(method) if name != "jsd")


def first_run(rows: pd.DataFrame) -> pd.DataFrame:
    """Records that were gathered in pieces hold a picture from each piece, and a figure shows one."""
    return rows.merge(rows[GRID].head(1))


@dataclass(frozen=True)
class Results:
    dataset: str
    records: pd.DataFrame
    source: str = BUILD

    @property
    def title(self) -> str:
        return TITLES.get(self.dataset, self.dataset)

    @cached_property
    def _wide(self) -> pd.DataFrame:
        """A row for each run, failed ones too, and a column for each metric."""
        wide = self.records.pivot(index=GRID, columns="metric", values="value")
        if domains := [name for name in wide if name.startswith(f"{MEAN_OVER_DOMAINS}/")]:
            wide = wide.assign(**{MEAN_OVER_DOMAINS: wide[domains].mean(axis=1)})
        if cells := [name for name in wide if name.startswith("corruption_error/")]:
            noise = wide[cells].filter(like="_noise/")
            parts = {NOISE_ERROR: noise, OTHER_ERROR: wide[cells].drop(columns=noise.columns)}
            wide = wide.assign(**{name: part.mean(axis=1, skipna=False) for name, part in parts.items()})
        return wide.dropna(axis=1, how="all")

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each method's name in tables, in the study's order."""
        return dict(zip(self.records.augmentation, self.records.method, strict=True))

    @cached_property
    def smoothings(self) -> list[float]:
        return sorted(self.records.label_smoothing.unique())

    @cached_property
    def seeds(self) -> list[int]:
        return sorted(self.records.seed.unique())

    def has(self, metric: str) -> bool:
        return metric in self._wide

    @property
    def recipes(self) -> list[tuple[str, float]]:
        """Each method and smoothing that was run."""
        return [cell for cell in itertools.product(self.labels, self.smoothings) if self.has_cell(*cell)]

    def has_cell(self, method: str, smoothing: float) -> bool:
        return (method, smoothing) in self._cells

    def under(self, prefix: str) -> list[str]:
        """What follows `prefix/` in the names of the metrics."""
        return [name[len(prefix) + 1 :] for name in self.records.metric.unique() if name.startswith(f"{prefix}/")]

    def values(self, metric: str, method: str, smoothing: float) -> pd.Series:
        """One value for each seed, averaged over held-out domains. A run that lacks it leaves NaN."""
        if not self.has(metric) or not self.has_cell(method, smoothing):
            return pd.Series(float("nan"), index=self.seeds)
        held_out, runs = self._cells[method, smoothing]
        found, domain = runs[:, :, self._wide.columns.get_loc(metric)], metric.removeprefix(f"{MEAN_OVER_DOMAINS}/")
        return pd.Series(found[:, held_out.index(domain)] if domain in held_out else found.mean(1), index=self.seeds)

    @cached_property
    def _cells(self) -> dict[tuple, tuple[list[str], np.ndarray]]:
        """For each method and smoothing, its held-out domains and its values as (seeds, domains, metrics)."""
        cells = {}
        for cell, runs in self._wide.groupby(GRID[:2]):
            held_out = list(runs.index.unique("held_out"))
            whole = runs.droplevel(GRID[:2]).reindex(pd.MultiIndex.from_product([self.seeds, held_out]))
            cells[cell] = held_out, whole.to_numpy().reshape(len(self.seeds), len(held_out), -1)
        return cells

    def picture(self, prefix: str, method: str) -> pd.Series:
        """The metrics under `prefix` of the first run that has them, indexed by the rest of their names."""
        rows = self.records[(self.records.augmentation == method) & self.records.metric.str.startswith(f"{prefix}/")]
        rows = first_run(rows)
        return pd.Series(rows.value.to_numpy(), index=rows.metric.str[len(prefix) + 1 :])

    def scale(self, metric: str) -> str:
        """What was trained and how the metric was measured, in a sentence or two. With no metric, how well ERM did."""
        done = self.records[self.records.status == "ok"]
        if metric.startswith("corruption_error/"):
            metric = "corruption_error"  # only the mean's row says where the corruptions came from
        own = done[(done.metric == metric) | (done.metric.str.startswith(f"{metric}/") & (metric == MEAN_OVER_DOMAINS))]

        def listed(rows: pd.DataFrame, column: str, layout: str) -> str:
            values = rows[column].dropna().unique()
            if column.endswith(("images", "samples")) and len(values):
                return layout.format(" to ".join(f"{end:,}" for end in sorted({min(values), max(values)})))
            found = list(map(str, values))
            return layout.format(" or ".join(filter(None, found))) if any(found) else ""

        parts = [
            listed(done, "model", "model {}"),
            listed(done, "epochs", "{} epoch" if done.epochs.eq(1).all() else "{} epochs"),
            listed(done, "steps", "{} steps"),
            listed(done, "train_images", "{} training images") + listed(done, "image_size", " of {} px"),
            listed(done, "precision", "trained in {}"),
            counted(len(self.seeds), "seed"),
            listed(own, "samples", "measured on {} images") + listed(own, "note", " ({})"),
        ]
        text = f"{self.title}: {', '.join(filter(None, parts))}."
        test, train = (self.values(f"{part}_error", "erm", self.smoothings[0]).mean() for part in ("clean", "train"))
        if not metric and math.isfinite(test + train):
            text += f" ERM's error is {100 * test:.1f} %, and {100 * train:.1f} % on its training images."
        if done.model.str.contains("a1_in1k").any():
            text += (
                " These weights were pretrained with strong augmentation, which may narrow the gaps between methods."
            )
        return text


def by_dataset(records: pd.DataFrame, source: str = BUILD) -> list[Results]:
    return [Results(str(name), rows, source) for name, rows in records.groupby("dataset", sort=False)]
