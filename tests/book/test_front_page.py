"""The findings of the front page and the README, held to the records.

`python -m tests.book.test_front_page` draws their figure again.
"""

import re

import pytest

from helpers import analysis, study
from helpers.analysis.effects import Effect
from tests.book import pages
from tests.support import ROOT

FRONT = "book/index.md"
VERDICTS = "book/verdicts.ipynb"
FIVE = ["augmix", "pixmix@generated", "randaugment", "randconv", "cutout"]
AUGMIX = {"augmentation": ("erm", "augmix")}
SMOOTHED = {"label_smoothing": (0, 0.1)}


@pytest.fixture(scope="module")
def subset():
    return study.recorded().query("dataset == 'cifar10-subset'")


@pytest.fixture(scope="module")
def answers():
    return pages.definitions(VERDICTS).planned(study.recorded())


def both_state(*figures):
    for page in (FRONT, "README.md"):
        pages.states(page, *figures)


def each_of_the_five(subset, metric):
    found = analysis.compare_each(subset.query("label_smoothing == 0"), metric, augmentation="erm")
    return found.set_index("augmentation").loc[FIVE]


def test_most_augmentations_help_on_damaged_images(subset, answers):
    printed = analysis.compare(analysis.paper_records(), "corruption_error", dataset="cifar10", **AUGMIX)
    both_state(f"by {pages.size(answers[2])}", f"has {pages.size(printed)}")
    assert answers[2].verdict == "holds" and printed.effect < 0
    assert (each_of_the_five(subset, "corruption_error").verdict == "holds").sum() == 4


def test_augmented_networks_fit_less_and_have_more_curvature(subset, answers):
    printed = analysis.compare(analysis.paper_records(), "trace", dataset="cifar100", **AUGMIX)
    both_state(f"by {pages.size(answers[1])}", f"a fall of {pages.size(printed)}")
    trace, loss = (each_of_the_five(subset, metric) for metric in ("trace", "train_loss"))
    assert answers[1].verdict == "fails" and printed.effect < 0
    assert (trace.low > 0).all() and (loss.low > 0).all() and trace.after.corr(loss.after) > 0.9


def test_sam_is_flatter_than_augmix_and_errs_more(subset, answers):
    trace = analysis.compare(subset, "trace", augmentation=("augmix", "sam"))
    both_state(f"{pages.size(trace)} less curvature", f"by {pages.size(answers[9])}")
    assert (trace.verdict, answers[9].verdict) == ("holds", "fails")


def test_a_better_search_takes_most_of_smoothings_gain(subset, answers):
    gain, worst = answers[6], analysis.compare(subset, "linf/worst_error", **SMOOTHED)
    both_state(f"from {100 * gain.before:.1f} to {100 * gain.after:.1f} %", f"back to {100 * worst.after:.1f} %")
    masked = Effect.between(worst.changes, gain.changes, gain.metric)
    assert gain.verdict == "holds" and masked.high < gain.effect / 2


def test_a_temperature_gives_part_of_the_fall_in_loss(subset, answers):
    smoothed = analysis.compare(subset, "linf/pgd_loss", **SMOOTHED)
    tempered = analysis.compare(subset, ("linf/pgd_loss", "control/linf/pgd_loss"), **SMOOTHED)
    both_state(f"falls by {pages.size(smoothed)}", f"lowers it by {pages.size(tempered)}")
    assert smoothed.verdict == tempered.verdict == answers[5].verdict == "holds"


def test_the_smaller_results(subset, answers):
    matched = analysis.compare(subset, ("matched/trace", "trace"), label_smoothing=0.1)
    pages.states(FRONT, f"adds {100 * matched.effect:.1f} %")
    assert (answers[4].verdict, matched.verdict) == ("no effect", "fails")
    rows = study.recorded()
    for name in ("cifar100-subset", "tinyimagenet-subset"):
        assert 0.75 < analysis.compare(rows[rows.dataset == name], "trace", **SMOOTHED).effect < 1.25
    assert "holds" not in set(
        analysis.compare_each(rows[rows.dataset == "pacs"], "domain_error", augmentation="erm").verdict
    )


def test_how_far_to_trust_this(subset, answers):
    rows = study.recorded().query("metric == 'clean_error' and augmentation == 'erm' and label_smoothing == 0")
    errors, seeds = rows.groupby("dataset").value.mean(), rows.groupby("dataset").seed.nunique()
    both_state(f"{subset.train_images.max():,} CIFAR-10 images with eight seeds")
    pages.states(FRONT, f"{100 * errors['cifar10-subset']:.0f} % of test images")
    harder = ["cifar100-subset", "tinyimagenet-subset"]
    assert (
        seeds["cifar10-subset"] == 8 and set(seeds[["pacs", "cifar10", *harder]]) == {3} and errors[harder].min() > 0.5
    )
    assert sum(each.verdict in ("holds", "fails", "no effect") for each in answers.values()) == 8


def test_the_readme_has_the_same_findings_and_their_evidence_exists():
    def findings(page):
        text = pages.prose(page).partition("## What we found")[2]
        return re.findall(r"\d\. (\*\*.*?)\[Evidence\]\((.*?)#(.*?)\)", text)

    front, readme = findings(FRONT), findings("README.md")
    assert len(front) == 6 and [each[::2] for each in front] == [each[::2] for each in readme]
    assert all(f"({anchor})=" in pages.prose(page) for _, page, anchor in readme[:5])


if __name__ == "__main__":
    pages.definitions(VERDICTS).front_figure(study.recorded()).save(ROOT / "book/_static/findings.svg")
