"""How numbers and intervals are written."""

import math

from helpers.analysis.intervals import Interval


def decimals_for(size: float, percent: bool) -> int:
    """One in per cent, and otherwise enough for three digits."""
    return 1 if percent else max(0, 2 - math.floor(math.log10(abs(size) if 0 < abs(size) < math.inf else 1)))


def number(value: float, percent: bool = False, sign: str = "", decimals: int | None = None) -> str:
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞"
    decimals = decimals_for(value, percent) if decimals is None else decimals
    if decimals > 6 and value:
        return f"{value * (100 if percent else 1):{sign}.1e}".replace("-", "−")
    shown = round(value * (100 if percent else 1), decimals) + 0.0
    return f"{shown:{sign if shown else ''},.{decimals}f}".replace("-", "−")


def _parts(interval: Interval, percent: bool, sign: str, *parts: float) -> list[str]:
    """A change's interval that excludes zero gets the decimals that show it."""
    decimals = decimals_for(max(abs(interval.mean), interval.half), percent)
    if sign and interval.low * interval.high > 0:
        nearest = min(abs(interval.low), abs(interval.high)) * (100 if percent else 1)
        decimals = max(decimals, -math.floor(math.log10(2 * nearest)))
    return [number(part, percent, sign, decimals) for part in parts]


def as_value(interval: Interval, percent: bool) -> str:
    if math.isnan(interval.mean):
        return "missing"
    mean, half = _parts(interval, percent, "", interval.mean, interval.half)
    return mean if math.isnan(interval.half) else f"{mean} ± {half}"


def as_change(interval: Interval, percent: bool) -> str:
    if math.isnan(interval.mean):
        return "" if interval.obstacle else "a run is missing"
    low, mean, high = _parts(interval, percent, "+", interval.low, interval.mean, interval.high)
    return mean if math.isnan(interval.half) else f"{mean} [{low}, {high}]"


def heading(label: str, percent: bool = False) -> str:
    """A metric's label at the start of a line. A Greek letter keeps its case."""
    text = label.removeprefix("the ")
    return (text[0].upper() if text[0].isascii() else text[0]) + text[1:] + " (%)" * percent
