"""The part of curvature that is only confidence, and how to hold it fixed."""

import math
from dataclasses import replace

from scipy.optimize import brentq
from torch import Tensor

from helpers.measure.estimate import Estimate

MATCHED_IMPURITY = 0.05


def impurities(logits: Tensor) -> Tensor:
    """Gini's 1 − ‖p‖² for each image, which is the trace of the loss's Hessian in the logits."""
    p = logits.double().softmax(1)
    return (p * (1 - p)).sum(1)


def matching_temperature(logits: Tensor) -> float | None:
    """The one temperature that gives the matched impurity. None if too many top classes tie, to within rounding."""

    def excess(log_temperature: float) -> float:
        return float(impurities(logits.double() / math.exp(log_temperature)).mean()) - MATCHED_IMPURITY

    size = float(logits.abs().max())
    if not size or excess(coldest := math.log(1e-5 * size)) > 0:
        return None
    return math.exp(brentq(excess, coldest, math.log(10 * size), xtol=1e-9))


def at_fixed_impurity(trace: Estimate, gauss_newton: Tensor, logits: Tensor) -> Estimate:
    """Other images would need another temperature, which undoes part of their effect on the trace.

    This is the delta method, at the tempered `logits`. Scaled by β, an image's Gauss-Newton term goes as β² times its
    impurity (exactly so for two classes), and the remainder roughly as β.
    """
    step = 1e-4
    impurity = impurities(logits)
    growth = (impurities(logits.double() * (1 + step)) - impurity) / step
    trace_growth = trace.per_image + gauss_newton * (1 + (growth / impurity).nan_to_num(0, 0, 0))
    shift = trace_growth.mean() / growth.mean() * (impurity - impurity.mean())
    return replace(trace, per_image=trace.per_image - shift, terms=trace.per_image)
