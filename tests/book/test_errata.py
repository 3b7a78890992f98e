"""The errata's numbers are those of the paper's figures, and of the records."""

import math
from pathlib import Path

import pandas as pd

from helpers import analysis, study
from helpers.analysis import paper
from helpers.analysis.numbers import number
from helpers.augment.methods import TERMS
from helpers.data import catalogue
from tests.book import pages

PAGE = "book/errata.md"
FIGURES = paper.figures()
READINGS = {
    "No attack": "clean_error",
    "Normalised steps": "printed_l2/normalised/pgd_error",
    "Sign steps": "printed_l2/sign/pgd_error",
}


def row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def recomputed(cell):
    rows = FIGURES[(FIGURES.table == cell.table) & (FIGURES.metric == cell.metric)]
    rows = rows if cell.dataset == "average" else rows[rows.dataset == cell.dataset]
    unit = 1 if cell.table == 1 or "loss" in cell.metric else 100

    def mean(method, smoothed):
        return unit * rows.value[(rows.augmentation == method) & (rows.label_smoothing == smoothed)].mean()

    hard = mean(cell.augmentation, False)
    if cell.kind == "value":
        return hard
    return hard - mean("erm", False) if cell.table <= 3 else mean(cell.augmentation, True) - hard


def test_the_changes_and_averages_that_the_paper_gets_wrong():
    cells = pd.read_csv(Path(__file__).with_name("paper_derived.csv"), dtype={"printed": str})
    wrong = []
    for cell in cells.itertuples():
        decimals = len(cell.printed.partition(".")[2])
        # Two rounded figures and a rounded difference can be 1.5 units of the last digit apart.
        if not abs(float(cell.printed) - (right := recomputed(cell))) <= 1.5 * 10**-decimals:
            place = f"{catalogue.title(cell.dataset)} {cell.kind}"
            both = (number(each, decimals=decimals) for each in (float(cell.printed), right))
            wrong.append(row(cell.table, TERMS[cell.augmentation].label, place, *both))
    pages.states(PAGE, f"the {len(cells)} changes", f"{len(wrong)} differ", *wrong)


def test_the_papers_figures_against_each_other():
    runs = FIGURES.pivot_table("value", ["dataset", "augmentation", "label_smoothing"], "metric")
    floors = pd.concat(runs[f"{n}/pgd_error"] * math.log(2) / runs[f"{n}/pgd_loss"] for n in ("linf", "l2")).dropna()
    clean = runs.clean_error.dropna().unstack()
    models = FIGURES.query("dataset == 'cifar100' and table <= 2").pivot_table("value", "augmentation", "metric")
    ranks = models.corr("spearman").corruption_error.drop("corruption_error")
    pages.states(
        PAGE,
        f"All {len(floors)} losses",
        f"from {floors.min():.0f} to {floors.max():.0f}",
        f"{(clean[True] > clean[False]).sum()} of Table 8's {len(clean)} pairs",
        f"from {ranks.min():.2f} to {ranks.max():.2f}",
    )
    assert floors.min() > 1 and len(models) == 6


def test_only_sign_steps_show_a_gain_and_the_paper_lies_between_the_readings():
    erm = study.recorded().query("augmentation == 'erm' and label_smoothing in (0, 0.1)")
    sweep, stronger = erm.query("dataset == 'cifar10-sweep'"), erm.query("dataset == 'cifar10'")
    effects = {name: analysis.compare(sweep, metric, label_smoothing=(0, 0.1)) for name, metric in READINGS.items()}
    for name, metric in READINGS.items():
        sides = analysis.table(sweep, metric).iloc[:, 0]
        pages.states(PAGE, row(name, *sides, effects[name].change.removesuffix(" points")))
        pages.states(PAGE, f"{analysis.table(stronger, metric).iloc[0, 0]} %")
    pages.states(PAGE, *(f"over {each.seed.nunique()} seeds" for each in (sweep, stronger)))
    pages.states(PAGE, f"on {analysis.values(sweep, READINGS['Sign steps']).samples.max()} images")
    assert effects["Normalised steps"].high > 0 and effects["Sign steps"].verdict == "holds"

    printed = FIGURES.query("table == 7 and dataset == 'cifar10'").pivot_table(
        "value", "augmentation", "label_smoothing"
    )
    hard, smoothed = printed[False], printed[True]
    spans = (f"{number(each.min(), True)} to {number(each.max(), True)}" for each in (hard, smoothed, smoothed - hard))
    pages.states(PAGE, row(*spans))
    for ours in (sweep, stronger):
        errors = ours.query("label_smoothing == 0").groupby("metric").value.mean()
        assert errors[READINGS["Normalised steps"]] < hard.min() and hard.max() < errors[READINGS["Sign steps"]]
