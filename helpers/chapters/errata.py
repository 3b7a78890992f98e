"""For the errata: where the paper's tables disagree with themselves, and the two readings of its L2 attack."""

from collections.abc import Sequence

import numpy as np

from helpers.analysis import paper
from helpers.analysis.claims import smoothed_erm
from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_change, as_value, number
from helpers.analysis.results import Results, named
from helpers.augment.methods import TERMS
from helpers.chapters import SECTIONS
from helpers.data import catalogue
from helpers.report import markup
from helpers.report.markup import Html
from helpers.report.scale import provenance
from helpers.study.measures.attacks import READING_ERROR
from helpers.study.measures.errors import CLEAN
from helpers.study.measures.flatness import FLATNESS


def arithmetic_report() -> Html:
    cells = paper.arithmetic()
    rows = [
        [f"Table {cell.table}", TERMS[cell.augmentation].label, f"{catalogue.title(cell.dataset)} {cell.kind}"]
        + [
            text.replace("-", "−")
            for text in (cell.printed, f"{cell.recomputed:.{len(cell.printed.partition('.')[2])}f}")
        ]
        for cell in cells[~cells.agrees].itertuples()
    ]
    summary = (
        f"Of the {len(cells)} changes and averages that the tables print, {len(rows)} differ by more than rounding."
    )
    return markup.join(
        [markup.tag("p", summary), markup.table(["Table", "Method", "Cell", "Printed", "Recomputed"], rows)]
    )


def consistency_report() -> Html:
    floors = paper.loss_floors()
    clean = SECTIONS["Table 8"][0].changes(paper.results("Table 8"))
    cifar100 = (
        paper.figures().query("dataset == 'cifar100' and table <= 2").pivot_table("value", "augmentation", "metric")
    )
    ranks = cifar100.corr("spearman")["corruption_error"].reindex([each.name for each in FLATNESS]).dropna()
    findings = [
        "A misclassified example has a cross-entropy of at least ln 2, "
        "so a mean loss is at least the error times ln 2. "
        f"Of the {len(floors)} losses in Tables 4, 6 and 9, {(floors > 1).sum()} lie below that floor, "
        f"by factors from {floors.min():.0f} to {floors.max():.0f}.",
        f"Smoothing raises the clean error in {sum(change > 0 for change in clean)} of Table 8's {len(clean)} pairs.",
        f"Across the {len(cifar100)} CIFAR-100 models, the rank correlation of Table 1's measures with Table 2's "
        f"corruption error runs from {number(ranks.min())} to {number(ranks.max())}.",
    ]
    return markup.tag("ul", *(markup.tag("li", finding) for finding in findings))


def l2_steps(study: Sequence[Results]) -> Html:
    """ERM under each reading, with hard labels and at the book's smoothing, above the paper's own errors."""
    results = named(study, "cifar10-sweep")
    readings = {f"{name.capitalize()} steps": READING_ERROR.at(reading=name) for name in ("normalised", "sign")}
    rows = []
    for label, metric in ({"No attack": CLEAN["error"]} | readings).items():
        values = (as_value(Interval.of(results.values(metric, "erm", level)), True) for level in (0, 0.1))
        rows.append([label, *values, as_change(smoothed_erm(results, metric), True)])
    claim, theirs = SECTIONS["Table 7"][0], named(paper.results("Table 7"), "cifar10")
    hard, smoothed = np.hstack([claim.sides(theirs, method) for method in claim.pooled(theirs)])
    spans = (f"{number(each.min(), True)} to {number(each.max(), True)}" for each in (hard, smoothed, smoothed - hard))
    rows.append(["The paper's Table 7, over its five methods", *spans])
    header = ["CIFAR-10, error (%)", "Hard labels", "Smoothed", "Change"]
    stronger = named(study, "cifar10")
    clean, normalised, sign = (
        as_value(Interval.of(stronger.values(each, "erm", 0)), True) for each in (CLEAN["error"], *readings.values())
    )
    nearer = (
        "Those networks start from a much higher clean error than the paper's. A ResNet-20 with hard labels is nearer, "
        f"at {clean} %. Normalised steps raise that to {normalised} %, and sign steps to {sign} %, so the paper's "
        "figures again lie between the two."
    )
    first, second = (provenance(each, READING_ERROR, CLEAN["error"]) for each in (results, stronger))
    return markup.join([markup.table(header, rows), first, markup.tag("p", nearer), second])
