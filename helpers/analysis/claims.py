"""The paper's claims, put to any records."""

from typing import NamedTuple

import pandas as pd

from helpers.analysis.comparison import compare_each
from helpers.analysis.runs import WHOSE, checked
from helpers.study.measures.entries import metric_named
from helpers.study.records import SETTINGS

BASELINES: dict[str, dict] = {"Augmentation": {"augmentation": "erm"}, "Smoothing": {"label_smoothing": 0}}


class Claim(NamedTuple):
    table: str  # of the paper
    cause: str
    metric: str
    raises: bool = False
    wording: str = ""

    def __str__(self) -> str:
        return self.wording or f"{self.cause} {'raises' if self.raises else 'lowers'} {metric_named(self.metric).label}"


CLAIMS = (
    *(Claim("Table 1", "Augmentation", name) for name in ("trace", "lambda_max", "pac_bayes", "lpf", "eps_sharpness")),
    Claim("Table 2", "Augmentation", "corruption_error"),
    Claim("Table 3", "Augmentation", "domain_error"),
    Claim("", "Smoothing", "trace", wording="Smoothing does not raise the Hessian's trace"),
    Claim("Table 4", "Smoothing", "linf/pgd_loss"),
    Claim("Table 5", "Smoothing", "linf/pgd_error"),
    Claim("Table 6", "Smoothing", "l2/pgd_loss"),
    Claim("Table 7", "Smoothing", "l2/pgd_error"),
    Claim("Table 8", "Smoothing", "clean_error"),
    # The paper has no table for these, which show whether PGD's figures mean what it takes them to.
    *(Claim("", "Smoothing", f"{norm}/worst_error") for norm in ("linf", "l2")),
    *(Claim("", "Smoothing", f"{norm}/median_distance", raises=True) for norm in ("linf", "l2")),
)


def verdicts(records: pd.DataFrame) -> pd.DataFrame:
    """`compare_each` for each of the paper's claims that the records bear on. The verdict is on the `claim`.

    A method is set against ERM at the least smoothing, and a smoothing against hard labels under the same method.
    `nocrop` takes augmentation away from ERM, so for it the claim expects the opposite change.

    >>> from helpers import analysis, study
    >>> set(analysis.verdicts(study.recorded().query("dataset == 'pacs'")).claim)
    {'Augmentation lowers error on unseen domains'}
    """
    cell = [name for name in (WHOSE, "dataset", *SETTINGS) if name in checked(records)]
    least = records[records.label_smoothing == records.groupby(cell, dropna=False).label_smoothing.transform("min")]
    tables = []
    for claim in CLAIMS:
        of_augmentation = claim.cause == "Augmentation"
        found = compare_each(least if of_augmentation else records, claim.metric, **BASELINES[claim.cause])
        is_reversed = ((found.augmentation == "nocrop") & of_augmentation) != claim.raises
        verdict = found.verdict.mask(is_reversed, found.verdict.replace({"holds": "fails", "fails": "holds"}))
        tables.append(found.assign(verdict=verdict, table=claim.table, cause=claim.cause, claim=str(claim)))
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
