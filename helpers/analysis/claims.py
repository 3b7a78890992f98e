"""Claims: named comparisons over records, paired by seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import pandas as pd

from helpers.analysis.correlation import by_recipe, rank_correlation
from helpers.analysis.effects import Effect, unit_of
from helpers.analysis.intervals import Interval
from helpers.analysis.results import Results
from helpers.augment.methods import recorded
from helpers.study.metrics import Metric


def without_additions(methods: Sequence[str]) -> list[str]:
    """Methods that the paper lacks stay out of its claims, unless there is nothing else."""
    return [method for method in methods if not recorded(method).is_addition] or list(methods)


def smoothed_erm(results: Results, metric: Metric, smoothing: float = 0.1) -> Effect:
    """ERM at one smoothing against hard labels. A `Claim` would average over all the smoothings."""
    return Effect.between(results.values(metric, "erm", 0), results.values(metric, "erm", smoothing), metric)


@dataclass(frozen=True)
class Claim:
    """That `cause` lowers the metric. An augmentation is compared with ERM, at the least smoothing in the study.
    Smoothing is compared with hard labels under the same method; `fgsm` is smoothing, under FGSM training alone."""

    cause: Literal["augmentation", "smoothing", "fgsm"]
    metric: Metric
    wording: str = ""  # where the paper's claim is not plainly that the metric falls
    headline: bool = False  # the table of verdicts shows it, and a study ends by printing it
    baseline: str = "erm"
    raises: bool = False  # the claim is that the metric rises
    control: Metric | None = None  # kept in the smoothed runs' rows, it takes the place of the hard-label value

    @property
    def unit(self) -> str:
        return unit_of(self.metric)

    @property
    def percent(self) -> bool:
        """Whether its changes are shown in hundredths."""
        return bool(self.unit)

    @property
    def axis(self) -> str:
        return f"Change in {self.metric.label}" + (f" ({self.unit})" if self.unit else "")

    @property
    def statement(self) -> str:
        subject = {"augmentation": "Augmentation", "smoothing": "Smoothing", "fgsm": "Under FGSM training, smoothing"}
        return self.wording or f"{subject[self.cause]} {'raises' if self.raises else 'lowers'} {self.metric.label}"

    @property
    def comparison(self) -> str:
        if self.cause == "augmentation":
            return f"with each method, against {recorded(self.baseline).terms[0].label or self.baseline}"
        return "with smoothing, against hard labels" + " at the same confidence" * bool(self.control)

    def is_measured(self, results: Results) -> bool:
        return results.has(self.metric) and results.has(self.control or self.metric)

    def methods(self, results: Results) -> list[str]:
        """The rows of its table."""
        if self.cause == "augmentation":
            return list(results.labels)
        fgsm = self.cause == "fgsm"
        chosen = [method for method in results.labels if ("fgsm" in recorded(method).objectives) == fgsm]
        return ["erm", *chosen] if fgsm and chosen and "erm" in results.labels else chosen

    def compared(self, results: Results) -> list[str]:
        """The methods that have something to be compared with."""
        if self.cause == "augmentation":
            baseline = results.method_of(self.baseline)
            return [method for method in results.labels if method != baseline and baseline in results.labels]
        if results.smoothings[0] != 0 or len(results.smoothings) == 1:
            return []
        return [m for m in self.methods(results) if all(results.has_recipe(m, level) for level in results.smoothings)]

    def pooled(self, results: Results) -> list[str]:
        """The methods that its overall verdict averages."""
        if self.cause == "augmentation":
            methods = [method for method in self.compared(results) if recorded(method).augments]
        else:
            methods = [method for method in self.compared(results) if self.cause == "smoothing" or method != "erm"]
        return without_additions(methods)

    def scope(self, results: Results) -> str:
        """The data set, and what was averaged on it."""
        methods = self.pooled(results)
        if methods == ["fgsm"]:  # the claim's statement names it
            return results.title
        which = results.labels[methods[0]] if len(methods) == 1 else f"{len(methods)} methods"
        amounts = len(results.smoothings) - 1 if self.cause != "augmentation" else 1
        return f"{results.title}, {which}" + f" at {amounts} smoothings" * (amounts > 1)

    def is_reversed(self, method: str) -> bool:
        """Training with no crop takes augmentation away from ERM, so the claim expects the opposite change."""
        return (self.cause, self.baseline, method) == ("augmentation", "erm", "nocrop")

    def sides(self, results: Results, method: str) -> tuple[pd.Series, pd.Series]:
        least, *smoothed = results.smoothings
        if self.cause == "augmentation":
            baseline = results.method_of(self.baseline)
            return results.values(self.metric, baseline, least), results.values(self.metric, method, least)

        def with_smoothing(metric: Metric) -> pd.Series:
            return sum(results.values(metric, method, smoothing) for smoothing in smoothed) / len(smoothed)

        before = with_smoothing(self.control) if self.control else results.values(self.metric, method, least)
        return before, with_smoothing(self.metric)

    def effect(self, results: Results, *methods: str) -> Effect:
        """Of one method, or the mean of several."""
        before, after = zip(*(self.sides(results, method) for method in methods), strict=True)
        found = Effect.between(before, after, self.metric, self.raises != all(map(self.is_reversed, methods)))
        is_unranked = self.metric.name in results.unranked
        return replace(found, obstacle="a few images carry the value; raise flatness_images") if is_unranked else found

    def pooled_effect(self, results: Results) -> Effect:
        return self.effect(results, *self.pooled(results))

    def changes(self, study: Sequence[Results]) -> list[float]:
        """For each data set, that of each method in its summary."""
        return [self.effect(each, m).mean for each in study if self.is_measured(each) for m in self.pooled(each)]

    def effects(self, results: Results) -> dict[str, Interval]:
        """For each method by its label, and then for their average if there are several."""
        found: dict[str, Interval] = {
            results.labels[method]: self.effect(results, method) for method in self.compared(results)
        }
        if len(pooled := self.pooled(results)) > 1 and (overall := self.overall(results)):
            found[f"Over {len(pooled)} methods"] = overall
        return found

    def overall(self, results: Results) -> Interval | None:
        if not self.pooled(results) or not self.is_measured(results):
            return None
        return self.pooled_effect(results)


@dataclass(frozen=True)
class CorrelationClaim(Claim):
    """That the metric has a negative rank correlation, over methods, with another."""

    against: Metric = field(kw_only=True)
    percent = False
    unit = "rank correlation"

    def compared(self, results: Results) -> list[str]:
        return []  # no one method has a correlation

    def pooled(self, results: Results) -> list[str]:
        return Claim(self.cause, self.metric).pooled(results)

    def overall(self, results: Results) -> Interval | None:
        recipes = [(method, results.smoothings[0]) for method in self.pooled(results)]
        if len(recipes) < 3 or not results.has(self.against) or not results.has(self.metric):
            return None
        return rank_correlation(*(by_recipe(results, metric, recipes) for metric in (self.against, self.metric)))
