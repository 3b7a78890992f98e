"""The findings of the front page and the README, held to the records.

`python -m tests.book.test_front_page` draws their figure again.
"""

import re

import pytest

from helpers import analysis
from tests.book import pages
from tests.support import ROOT

FRONT = "book/index.md"
FIGURE = ROOT / "book/_static/findings.svg"


@pytest.fixture(scope="module")
def decayed():
    return pages.part("cifar10-decayed")


def both_state(*figures):
    for page in (FRONT, "README.md"):
        pages.states(page, *figures)


def change(rows, metric, *pair):
    return analysis.compare(rows, metric, augmentation=pair)


def test_cutout_lowers_the_trace_as_in_the_paper_and_crops_do_most_of_it():
    cutout, crops = (change(pages.part("cifar100-decayed"), "trace", "nocrop", arm) for arm in ("cutout@8", "erm"))
    theirs = change(analysis.paper_records().query("dataset == 'cifar100'"), "trace", "erm", "cutout")
    assert cutout.low < theirs.effect < cutout.high < 0 and crops.high < cutout.effect / 2
    both_state(f"{pages.size(cutout)} below", f"by {pages.size(crops)}", f"has {pages.size(theirs)}")


def test_with_scale_and_confidence_out_most_of_the_fall_is_gone():
    rows = pages.part("cifar100-decayed")
    trace, matched = (change(rows, name, "nocrop", "cutout@8") for name in ("trace", "matched_trace"))
    assert trace.high / 2 < matched.low < 0 < matched.high
    both_state(f"fall is {pages.size(change(rows, 'adaptive_trace', 'nocrop', 'cutout@8'))}")
    both_state(f"it is {pages.size(matched)}")


def test_augmix_helps_on_damaged_images_with_a_higher_trace(decayed):
    error, trace = (change(decayed, name, "erm", "augmix") for name in ("corruption_error", "trace"))
    assert error.high < 0 < trace.low
    both_state(f"by {pages.size(error)}", f"{pages.size(trace)} *higher*")


def test_sam_lowers_the_trace_and_the_error_and_raises_the_adaptive_trace():
    trace, adaptive, error = (
        change(pages.part("cifar10-causes"), name, "erm", "sam@0.2")
        for name in ("trace", "adaptive_trace", "corruption_error")
    )
    assert max(trace.high, error.high) < 0 < adaptive.low
    both_state(f"curvature by {pages.size(trace)}", f"images by {pages.size(error)}")
    both_state(f"{pages.size(adaptive)} *higher*")


def test_a_better_search_takes_most_of_smoothings_gain():
    gain, left, gain_at_4, left_at_4 = (
        analysis.compare(pages.part("cifar10-attacked"), f"linf/radius/{radius}/{name}", label_smoothing=(0, 0.1))
        for radius in ("0.00784314", "0.0156863")  # 2/255, which the pages quote, and 4/255
        for name in ("pgd_error", "worst_error")
    )
    assert gain_at_4.high < 0 and left_at_4.low > gain_at_4.high / 2
    assert gain.high < 0 and left.effect > gain.effect / 2
    both_state(f"by {pages.size(gain)}", f"leaves {pages.size(left)}")


def test_how_far_to_trust_this(decayed):
    cifar100 = pages.part("cifar100-decayed")
    for rows, least in ((decayed, 1 / 3), (cifar100, 0.8)):
        assert analysis.values(rows, "clean_error").groupby("augmentation").value.mean().min() > least
    both_state("over four fifths", f"with {cifar100.seed.nunique()} seeds", f"and {decayed.seed.nunique()} seeds")
    assert change(cifar100, "trace", "nocrop", "augmix").high < change(decayed, "trace", "nocrop", "augmix").low
    assert max(change(cifar100, name, "erm", "augmix").high for name in ("trace", "corruption_error")) < 0
    assert change(pages.part("cifar10-subset"), "trace", "erm", "augmix").low > 0


def figure():
    chapter = pages.definitions("notebooks/flatness.ipynb")
    rows = analysis.together(recorded=pages.part("cifar100-decayed"))
    (panel,) = chapter.peeling(chapter.changes(rows, *chapter.TRACES, baselines=["nocrop"])).panels
    return panel


def test_the_figure_was_drawn_from_these_records():
    assert figure().alt in FIGURE.read_text()


def test_the_readme_has_the_same_findings_and_their_evidence_exists():
    def findings(page):
        text = pages.prose(page).partition("## What we found")[2]
        return re.findall(r"\d\. (\*\*.*?)\[Evidence\]\((.*?)#(.*?)\)", text)

    front, readme = findings(FRONT), findings("README.md")
    assert len(front) == 6 and [each[::2] for each in front] == [each[::2] for each in readme]
    assert all(f"({anchor})=" in pages.prose(page) for _, page, anchor in readme[:5])


if __name__ == "__main__":
    drawn = figure()
    FIGURE.write_text(f"{drawn.as_file('svg').decode()}<!-- {drawn.alt} -->\n")
