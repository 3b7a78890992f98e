"""Estimates with intervals, and the verdicts that they give."""

import math
from dataclasses import dataclass, field

import pandas as pd
from scipy.special import stdtrit


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95 % interval. What cannot be known is NaN."""

    mean: float
    low: float
    high: float
    seeds: int
    obstacle: str = field(default="", kw_only=True)  # why it cannot be tested

    @classmethod
    def of(cls, values: pd.Series) -> "Interval":
        """A mean over seeds with Student's interval. One seed gives no interval, and a missing one no mean."""
        count = len(values)
        mean = float(values.mean(skipna=False))
        half = stdtrit(count - 1, 0.975) * values.std(skipna=False) / math.sqrt(count) if count > 1 else math.nan
        return cls(mean, mean - float(half), mean + float(half), count)

    @property
    def effect(self) -> float:
        """The mean, where it is one of differences."""
        return self.mean

    @property
    def half(self) -> float:
        return (self.high - self.low) / 2

    @property
    def verdict(self) -> str:
        """Of the claim that the mean is below zero. The margin keeps rounding from deciding a tie."""
        if self.obstacle:
            return "untestable"
        return "holds" if self.high < -1e-12 else "fails" if self.low > 1e-12 else "undecided"

    def __neg__(self) -> "Interval":
        return Interval(-self.mean, -self.high, -self.low, self.seeds)
