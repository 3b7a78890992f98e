"""The effect of one recipe against another, paired by seed, and the rules that give it a verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import stdtr, stdtrit

from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_change, heading, number
from helpers.common.checks import unknown
from helpers.study.metrics import Metric

LEVEL = 0.05
MARGINS = {"points": 0.015, "%": 0.15}  # a change within these counts as none
SATURATED = 0.99


def unit_of(metric: Metric) -> str:
    """Errors are compared in points. Curvature, losses and distances are compared as ratios, and shown in per cent."""
    return "points" if metric.percent else "%" if metric.scale == "log" else ""


@dataclass(frozen=True, kw_only=True, repr=False)
class Effect(Interval):
    """In the unit %, it is a relative change: 0.5 is half as much again."""

    metric: Metric
    before: float  # each side's mean
    after: float
    changes: pd.Series = field(compare=False)  # for each seed, in the effect's own unit
    p_value: float
    raises: bool = False  # the claim is that the metric rises, and not that it falls
    level: float = LEVEL  # what its p-value must be below, after any correction

    ROW: ClassVar = ("metric", "before", "after", "change", "verdict", "why", "effect", "low", "high", "seeds")

    @classmethod
    def between(
        cls, before: ArrayLike, after: ArrayLike, metric: Metric, raises: bool = False, statistic: str = "mean"
    ) -> "Effect":
        """Both sides have a value for each seed, or rows of them. Rows are averaged, so none passes for a seed."""
        if statistic not in _STATISTICS:
            raise unknown("statistic", statistic, _STATISTICS)
        sides = [np.atleast_2d(side).astype(float) for side in (before, after)]
        means = [float(side.mean()) for side in sides]
        is_ratio = unit_of(metric) == "%"
        obstacle = ""
        if is_ratio:
            if any(((side <= 0) | np.isinf(side)).any() for side in sides):
                obstacle = "a value is zero, negative or infinite, so there is no ratio"
            sides = [np.full_like(side, math.nan) if obstacle else np.log(side) for side in sides]
        elif metric.percent and min(means) >= SATURATED and not math.isnan(sum(means)):
            obstacle = f"both sides are saturated, at {100 * SATURATED:g} % or more"
        changes = sides[1].mean(0) - sides[0].mean(0)
        if len(changes) > 1 and changes.std() < 1e-12:
            obstacle = obstacle or "every seed gives the same difference, so there is no spread to judge by"
        *estimate, p_value = _STATISTICS[statistic](changes)
        shown = np.expm1 if is_ratio else np.asarray
        centre, low, high = shown(estimate).tolist()
        return cls(
            *(centre, low, high, len(changes)),
            metric=metric,
            before=means[0],
            after=means[1],
            changes=pd.Series(shown(changes), name=metric.name),
            p_value=p_value,
            raises=raises,
            obstacle=obstacle,
        )

    @property
    def unit(self) -> str:
        return unit_of(self.metric)

    @property
    def change(self) -> str:
        """As pages write it, such as −3.5 [−4.6, −2.4] points."""
        return f"{as_change(self, bool(self.unit))} {self.unit * math.isfinite(self.mean)}".strip()

    @property
    def why(self) -> str:
        """Why it is untestable, or has no interval."""
        is_bare = math.isfinite(self.mean) and math.isnan(self.half)
        return self.obstacle or "too few seeds for an interval" * is_bare

    def as_row(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.ROW} | {"metric": self.metric.name}

    def __repr__(self) -> str:
        before, after = (number(side, self.metric.percent) for side in (self.before, self.after))
        return (
            f"{heading(self.metric.label)} goes from {before} to {after}{' %' * self.metric.percent}: "
            f"{self.change or 'no ratio'}, over {self.seeds} seed{'s' * (self.seeds != 1)}. "
            f"That it is {'higher' if self.raises else 'lower'}: {self.verdict}{f' ({self.why})' * bool(self.why)}."
        )

    @property
    def verdict(self) -> str:
        if self.obstacle:
            return "untestable"
        if self.p_value < self.level:
            return "holds" if (self.mean > 0) == self.raises else "fails"
        margin = MARGINS.get(self.unit, 0)
        return "no effect" if -margin <= self.low <= 0 <= self.high <= margin else "undecided"

    def projected(self, seeds: int) -> "Effect":
        """With that many seeds, if the mean and the spread stayed as they are."""
        is_ratio = self.unit == "%"
        *estimate, p_value = _student(np.log1p(self.changes.to_numpy()) if is_ratio else self.changes.to_numpy(), seeds)
        _, low, high = np.expm1(estimate).tolist() if is_ratio else estimate
        return replace(self, low=low, high=high, seeds=seeds, p_value=p_value)

    def seeds_needed(self, most: int = 1000) -> int | None:
        """The fewest whose projection would settle an undecided one."""
        if self.verdict != "undecided" or math.isnan(self.p_value):
            return None
        return next((n for n in range(self.seeds + 1, most + 1) if self.projected(n).verdict != "undecided"), None)


def _student(changes: np.ndarray, seeds: int | None = None) -> tuple[float, float, float, float]:
    """The mean, the ends of its 95 % interval, and the two-sided p-value."""
    mean = float(changes.mean())
    seeds = seeds or len(changes)
    if len(changes) < 2 or not changes.std() >= 1e-12:
        return mean, math.nan, math.nan, math.nan
    error = changes.std(ddof=1) / math.sqrt(seeds)
    half = float(stdtrit(seeds - 1, 1 - LEVEL / 2) * error)
    return mean, mean - half, mean + half, float(2 * stdtr(seeds - 1, -abs(mean / error)))


def _sign_test(changes: np.ndarray) -> tuple[float, float, float, float]:
    """The same for the median, from the order of the changes alone."""
    if np.isnan(changes).any():
        return math.nan, math.nan, math.nan, math.nan
    test = stats.quantile_test(changes)
    low, high = map(float, test.confidence_interval(1 - LEVEL))
    return float(np.median(changes)), low, high, float(test.pvalue)


_STATISTICS: dict[str, Callable] = {"mean": _student, "median": _sign_test}


def holm(effects: Sequence[Effect], family: int) -> list[Effect]:
    """Holm's (1979) correction over a family of that size. Those that are absent or untestable still count in it."""
    passed = 0
    for p_value in sorted(each.p_value for each in effects if not each.obstacle and not math.isnan(each.p_value)):
        if p_value >= LEVEL / (family - passed):
            break
        passed += 1
    # All that passed lie below the step at which the procedure stopped, and all the rest at or above it.
    return [replace(each, level=LEVEL / max(1, family - passed)) for each in effects]
