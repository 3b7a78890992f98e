"""One data set's records, arranged by method, smoothing and seed."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from helpers.analysis.runs import cells, in_words
from helpers.augment.methods import recorded
from helpers.data import catalogue
from helpers.study.measures.entries import all_metrics
from helpers.study.measures.errors import DOMAIN
from helpers.study.measures.flatness import TOO_FEW
from helpers.study.metrics import Metric
from helpers.study.records import table

GRID = ["augmentation", "label_smoothing", "seed", "held_out"]
PAPER = "The paper"
RECORDED = "Recorded"
BUILD = "This build"
SOURCES = (PAPER, RECORDED, BUILD)
Recipe = tuple[str, float]  # a method and a smoothing


@dataclass(frozen=True)
class Results:
    dataset: str
    records: pd.DataFrame
    source: str = BUILD
    cell: str = ""

    @property
    def title(self) -> str:
        return self.cell or catalogue.title(self.dataset)

    @cached_property
    def _wide(self) -> pd.DataFrame:
        """A row for each run, failed ones too, and a column for each metric."""
        wide = self.records.pivot(index=GRID, columns="metric", values="value").dropna(axis=1, how="all")
        holds_out = (wide.index.get_level_values("held_out") != "")[:, None]
        means = {}
        for metric in all_metrics():
            if parts := [name for name in wide for part in metric.mean_of if part.fields_in(name) is not None]:
                # A run that holds out a domain has that one alone. Any other run must have every part.
                expected = wide[parts].notna() | ~(holds_out & (metric.mean_of == (DOMAIN,)))
                means[metric.name] = wide[parts].where(expected, 0).sum(axis=1, skipna=False) / expected.sum(axis=1)
        return wide.assign(**means)

    @cached_property
    def _recipes(self) -> dict[Recipe, np.ndarray]:
        """Shaped (seeds, held-out domains, metrics). All have every domain, so that like is compared with like."""
        places = pd.MultiIndex.from_product([self.seeds, self.held_out])
        return {
            recipe: runs.droplevel(GRID[:2]).reindex(places).to_numpy().reshape(*places.levshape, runs.shape[1])
            for recipe, runs in self._wide.groupby(GRID[:2])
        }

    @cached_property
    def unranked(self) -> set[str]:
        return set(self.records.metric[self.records.note.str.contains(TOO_FEW)])

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each method's name in tables, in the study's order."""
        rows = self.records.drop_duplicates("augmentation")
        return dict(zip(rows.augmentation, rows.method, strict=True))

    @cached_property
    def smoothings(self) -> list[float]:
        return sorted(self.records.label_smoothing.unique())

    @cached_property
    def seeds(self) -> list[int]:
        return sorted(self.records.seed.unique())

    @cached_property
    def held_out(self) -> list[str]:
        return sorted(self.records.held_out.unique())

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe for recipe in itertools.product(self.labels, self.smoothings) if self.has_recipe(*recipe)]

    def has(self, metric: Metric) -> bool:
        return metric.name in self._wide

    def method_of(self, family: str) -> str:
        """The name that a method has here: `augmix` may have been run as `augmix+jsd`."""
        kin = (method for method in self.labels if recorded(method).family == family)
        return family if family in self.labels else next(kin, family)

    def has_recipe(self, method: str, smoothing: float) -> bool:
        return (method, smoothing) in self._recipes

    def variants(self, metric: Metric, field: str) -> list[str]:
        """The values that one of the metric's fields takes in these records."""
        found = map(metric.fields_in, self.records.metric.unique())
        return list(dict.fromkeys(fields[field] for fields in found if fields))

    def by_domain(self, metric: Metric, method: str, smoothing: float) -> pd.DataFrame:
        """A row for each seed, and a column for each held-out domain. A run that lacks the metric leaves NaN."""
        found: np.ndarray | float = np.nan
        if self.has(metric) and self.has_recipe(method, smoothing):
            found = self._recipes[method, smoothing][:, :, self._wide.columns.get_loc(metric.name)]
        frame = pd.DataFrame(found, self.seeds, self.held_out)
        domain = (DOMAIN.fields_in(metric.name) or {}).get("domain")
        return frame[[domain]] if domain in self.held_out else frame

    def values(self, metric: Metric, method: str, smoothing: float) -> pd.Series:
        """One value for each seed, averaged over held-out domains."""
        return pd.Series(self.by_domain(metric, method, smoothing).to_numpy().mean(1), self.seeds)

    def of_first_run(self, metric: Metric, method: str | None = None) -> pd.DataFrame:
        """Its rows, with their fields. Records gathered in pieces hold a picture from each; a figure shows one."""
        rows = metric.select(self.records if method is None else self.records[self.records.augmentation == method])
        return rows.merge(rows[GRID].head(1))


def by_dataset(records: pd.DataFrame, source: str = BUILD) -> list[Results]:
    return [Results(cell["dataset"], rows, source, in_words(cell)) for cell, rows in cells(table(records))]


def named(study: Sequence[Results], dataset: str) -> Results:
    return next(results for results in study if results.dataset == dataset)


def whole_seeds(records: pd.DataFrame) -> pd.DataFrame:
    """Leaves out each seed that awaits a run or a held-out domain. A failed run stays, and shows as a gap."""
    seeds = records.assign(waits=records.status == "pending").groupby(["dataset", "seed"])
    domains = records.dataset.map({name: len(each.domains) for name, each in catalogue.DATASETS.items()}).fillna(0)
    return records[~seeds.waits.transform("any") & (seeds.held_out.transform("nunique") >= domains)]
