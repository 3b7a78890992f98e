"""Claims: named comparisons over records, paired by seed."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from helpers.report.correlation import by_recipe, rank_correlation
from helpers.report.intervals import Interval
from helpers.report.results import Results, term_names


def only_changes_objective(method: str) -> bool:
    return set(term_names(method)) <= {"fgsm", "sam"}


def without_additions(methods: Sequence[str]) -> list[str]:
    """Ball noise and SAM are the book's own, so they stay out of the paper's claims unless there is nothing else."""
    return [method for method in methods if not {"ball", "sam"} & set(term_names(method))] or list(methods)


@dataclass(frozen=True)
class Claim:
    """That `cause` lowers the metric. An augmentation is compared with ERM, at the least smoothing in the study.
    Smoothing is compared with hard labels under the same method; `fgsm` is smoothing, under FGSM training alone."""

    cause: str
    metric: str
    quantity: str
    baseline: str = "erm"
    wording: str = ""  # where the paper's claim is not plainly that the metric falls

    @property
    def percent(self) -> bool:
        return "error" in self.metric

    @property
    def unit(self) -> str:
        return "points" if self.percent else ""

    @property
    def heading(self) -> str:
        text = self.quantity.removeprefix("the ")
        return (text[0].upper() if text[0].isascii() else text[0]) + text[1:] + (" (%)" if self.percent else "")

    @property
    def axis(self) -> str:
        return f"Change in {self.quantity}" + (f" ({self.unit})" if self.unit else "")

    @property
    def statement(self) -> str:
        subject = {"augmentation": "Augmentation", "smoothing": "Smoothing", "fgsm": "Under FGSM training, smoothing"}
        return self.wording or f"{subject[self.cause]} lowers {self.quantity}"

    def methods(self, results: Results) -> list[str]:
        """The rows of its table."""
        if self.cause == "augmentation":
            return list(results.labels)
        fgsm = self.cause == "fgsm"
        chosen = [method for method in results.labels if ("fgsm" in term_names(method)) == fgsm]
        return ["erm", *chosen] if fgsm and chosen and "erm" in results.labels else chosen

    def compared(self, results: Results) -> list[str]:
        """The methods that have something to be compared with."""
        if self.cause == "augmentation":
            return [method for method in results.labels if method != "erm" and "erm" in results.labels]
        if results.smoothings[0] != 0 or len(results.smoothings) == 1:
            return []
        return [m for m in self.methods(results) if all(results.has_cell(m, level) for level in results.smoothings)]

    def pooled(self, results: Results) -> list[str]:
        """The methods that its overall verdict averages."""
        if self.cause == "augmentation":
            methods = [method for method in self.compared(results) if not only_changes_objective(method)]
        else:
            methods = [method for method in self.compared(results) if self.cause == "smoothing" or method != "erm"]
        return without_additions(methods)

    def scope(self, results: Results) -> str:
        """The data set, and what was averaged on it."""
        methods = self.pooled(results)
        if methods == ["fgsm"]:  # the claim's statement names it
            return results.title
        return f"{results.title}, {results.labels[methods[0]] if len(methods) == 1 else f'{len(methods)} methods'}"

    def differences(self, results: Results, method: str) -> pd.Series:
        least, *smoothed = results.smoothings
        if self.cause == "augmentation":
            return results.values(self.metric, method, least) - results.values(self.metric, self.baseline, least)
        treated = sum(results.values(self.metric, method, smoothing) for smoothing in smoothed) / len(smoothed)
        return treated - results.values(self.metric, method, least)

    def effect(self, results: Results, method: str) -> Interval:
        return Interval.of(self.differences(results, method))

    def pooled_differences(self, results: Results) -> pd.Series:
        """Methods are averaged within each seed, so that they do not pass for extra seeds."""
        methods = self.pooled(results)
        return sum(self.differences(results, method) for method in methods) / len(methods)

    def overall(self, results: Results) -> Interval | None:
        if not self.pooled(results) or not results.has(self.metric):
            return None
        return Interval.of(self.pooled_differences(results))


class CoverageClaim(Claim):
    """Figure 4's: that coverage has a negative rank correlation over methods with the metric."""

    percent, unit = False, "rank correlation"

    def overall(self, results: Results) -> Interval | None:
        recipes = [(method, results.smoothings[0]) for method in self.pooled(results)]
        if len(recipes) < 3 or not results.has("coverage") or not results.has(self.metric):
            return None
        return rank_correlation(*(by_recipe(results, metric, recipes) for metric in ("coverage", self.metric)))


COVERAGE = CoverageClaim(
    "augmentation", "corruption_error", "corruption error", wording="More coverage goes with lower corruption error"
)
FLATNESS = {
    "lambda_max": "λ_max",
    "trace": "the Hessian's trace",
    "pac_bayes": "μ_PAC-Bayes",
    "lpf": "LPF",
    "eps_sharpness": "ε-sharpness",
    "adaptive_sharpness": "adaptive sharpness",
}


def _attack(cause: str, norm: str, *kinds: str) -> list[Claim]:
    words = {"pgd_loss": "PGD loss", "pgd_error": "PGD error", "worst_error": "worst-case error"}
    return [Claim(cause, f"{norm}/{kind}", f"{'L∞' if norm == 'linf' else 'L2'} {words[kind]}") for kind in kinds]


# The claims of each table. Numbered ones are the paper's.
TABLES = {
    "Table 1": [Claim("augmentation", *pair) for pair in FLATNESS.items()],
    "Smoothing and flatness": [
        Claim("smoothing", name, FLATNESS[name], wording=f"Smoothing does not hurt flatness, by {FLATNESS[name]}")
        for name in ("lambda_max", "trace", "adaptive_sharpness")
    ],
    "Table 2": [Claim("augmentation", "corruption_error", "corruption error")],
    "Gaussian noise": [Claim("augmentation", "corruption_error/gaussian_noise/5", "error under severe Gaussian noise")],
    "Table 3": [Claim("augmentation", "domain_error", "error on unseen domains")],
    "Table 4": _attack("smoothing", "linf", "pgd_loss"),
    "Table 5": _attack("smoothing", "linf", "pgd_error", "worst_error"),
    "Table 6": _attack("smoothing", "l2", "pgd_loss"),
    "Table 7": _attack("smoothing", "l2", "pgd_error", "worst_error"),
    "Table 8": [Claim("smoothing", "clean_error", "clean error")],
    "Table 9": [
        claim
        for kinds in (("pgd_error", "worst_error"), ("pgd_loss",))
        for norm in ("linf", "l2")
        for claim in _attack("fgsm", norm, *kinds)
    ],
}
