"""The effect of one recipe against another, paired by seed, and the rules that give it a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from helpers.analysis.intervals import Interval
from helpers.study.metrics import Metric

LEVEL = 0.05
MARGINS = {"points": 0.015, "%": 0.15}  # a change within these counts as none
SATURATED = 0.99


def unit_of(metric: Metric) -> str:
    """Errors are compared in points. Curvature, losses and distances are compared as ratios, and shown in per cent."""
    return "points" if metric.percent else "%" if metric.scale == "log" else ""


@dataclass(frozen=True, kw_only=True)
class Effect(Interval):
    """In the unit %, it is a relative change: 0.5 is half as much again."""

    unit: str
    changes: np.ndarray = field(compare=False, repr=False)  # for each seed: a difference, or the log of a ratio
    p_value: float
    raises: bool = False  # the claim is that the metric rises, and not that it falls
    level: float = LEVEL  # what its p-value must be below, after any correction

    @classmethod
    def between(cls, before: ArrayLike, after: ArrayLike, metric: Metric, raises: bool = False) -> "Effect":
        """Both sides have a value for each seed, or rows of them. Rows are averaged, so none passes for a seed."""
        sides = np.stack([np.atleast_2d(before), np.atleast_2d(after)]).astype(float)
        unit = unit_of(metric)
        obstacle = ""
        if unit == "%":
            if ((sides <= 0) | np.isinf(sides)).any():
                obstacle = "a value is zero, negative or infinite, so there is no ratio"
            sides = np.full_like(sides, math.nan) if obstacle else np.log(sides)
        elif unit == "points" and (sides.mean((1, 2)) >= SATURATED).all():
            obstacle = f"both sides are saturated, at {100 * SATURATED:g} % or more"
        changes = (sides[1] - sides[0]).mean(0)
        spread = changes.std(ddof=1) if len(changes) > 1 else math.nan
        if spread < 1e-12:
            obstacle = obstacle or "every seed gives the same difference, so there is no spread to judge by"
            spread = math.nan
        mean, low, high, p_value = _student(changes.mean(), spread, len(changes), unit)
        return cls(
            mean, low, high, len(changes), unit=unit, changes=changes, p_value=p_value, raises=raises, obstacle=obstacle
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
        _, low, high, p_value = _student(self.changes.mean(), self.changes.std(ddof=1), seeds, self.unit)
        return replace(self, low=low, high=high, seeds=seeds, p_value=p_value)

    def seeds_needed(self, most: int = 1000) -> int | None:
        """The fewest whose projection would settle an undecided one."""
        if self.verdict != "undecided" or math.isnan(self.p_value):
            return None
        return next((n for n in range(self.seeds + 1, most + 1) if self.projected(n).verdict != "undecided"), None)


def _student(mean: float, spread: float, seeds: int, unit: str) -> tuple[float, float, float, float]:
    """The estimate, the ends of its 95 % interval, and the two-sided p-value."""
    error = spread / math.sqrt(seeds)
    half = stdtrit(seeds - 1, 1 - LEVEL / 2) * error
    centre, low, high = (np.expm1 if unit == "%" else np.asarray)([mean, mean - half, mean + half]).tolist()
    return centre, low, high, float(2 * stdtr(seeds - 1, -abs(mean / error)))


def holm(effects: Sequence[Effect], family: int) -> list[Effect]:
    """Holm's (1979) correction over a family of that size. Those that are absent or untestable still count in it."""
    passed = 0
    for p_value in sorted(each.p_value for each in effects if not each.obstacle and not math.isnan(each.p_value)):
        if p_value >= LEVEL / (family - passed):
            break
        passed += 1
    # All that passed lie below the step at which the procedure stopped, and all the rest at or above it.
    return [replace(each, level=LEVEL / max(1, family - passed)) for each in effects]
