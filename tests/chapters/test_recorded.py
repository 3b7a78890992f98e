import base64
import io

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from helpers import study
from helpers.analysis import compare
from helpers.analysis.questions import answers, missed_gate, unfitted
from helpers.analysis.results import by_dataset, whole_seeds
from helpers.chapters import errata, overview, protocol, readme
from helpers.chapters.findings import CONCLUSIONS, FRONT_PAGE, OPENINGS, findings
from helpers.chapters.findings.evidence import Evidence
from helpers.chapters.notebook import recorded_results, scale_of
from helpers.chapters.questions import QUESTIONS
from helpers.study import plan, profile, records
from helpers.study.measures.errors import CLEAN, DOMAIN_ERROR
from helpers.study.store import Store
from tests.support import ROOT, results, visible


def test_the_records_follow_the_plan_and_each_piece_is_whole(home):
    """Keys need the data, and so does the size of a held-out domain. This compares all else."""
    planned = records.collect(plan.make(profile.load("recorded"), download=False).tasks, Store(), {})
    done = study.recorded()

    def cells(rows):
        columns = [*records.CELL, "method", *records.SETTINGS, "measure"]
        rows = rows.assign(train_images=rows.train_images.mask(rows.held_out != ""))
        rows = rows.assign(measure=rows.measurement.str.partition("-")[0])
        return set(map(str, rows[rows.measurement != records.CURVE][columns].to_numpy().tolist()))

    piece = ["dataset", "seed", "held_out"]
    assert cells(done) == cells(planned.merge(done[piece].drop_duplicates()))
    assert set(done.status) == {"ok"} and set(done.precision) == {"float32"}
    assert done.groupby(piece).hardware.nunique().max() == 1


def test_part_c_trains_on_four_fifths_of_the_other_domains():
    images = pd.Series({"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929})  # PACS's published sizes
    rows = study.recorded().query("dataset == 'pacs'")
    assert rows.train_images.tolist() == pytest.approx(rows.held_out.map(0.8 * (images.sum() - images)).tolist(), abs=2)


def test_the_pages_say_what_has_been_run():
    """README.md, and the index and protocol in book/."""
    seeds = {each.dataset: len(each.seeds) for each in recorded_results()}
    assert seeds == {each.dataset: len(each.seeds) for each in profile.load("recorded")}
    assert seeds == {"cifar10-subset": 8, "cifar10-sweep": 8} | dict.fromkeys(
        ("cifar10", "pacs", "cifar100-subset", "tinyimagenet-subset"), 3
    )
    assert [missed for each in recorded_results() if (missed := missed_gate(each))] == []
    verdicts = [each.effect.verdict for each in answers(QUESTIONS, recorded_results())]
    assert len(verdicts) - verdicts.count("undecided") - verdicts.count("untestable") == 8
    on = Evidence(recorded_results())
    assert round(on.main.values(CLEAN["error"], "erm", 0).mean(), 2) == 0.3
    assert all(each.values(CLEAN["error"], "erm", 0).mean() > 0.5 for each in on.harder)
    assert (on.pacs.values(DOMAIN_ERROR, "erm", 0) > 0.3).sum() == 1


def test_the_protocol_counts_each_parts_seeds_and_applies_its_gate():
    fitted = results({"erm": [0.01, 0.02]}, metric="train_error", dataset="cifar10")
    loose = results({"erm": [0.05]}, metric="train_error", dataset="cifar100-subset")
    page = BeautifulSoup(protocol.progress([fitted, loose]).source, "html.parser")
    a, b, _, d, _ = ([visible(cell.text) for cell in row][1:] for row in page.select("tbody tr"))
    assert a == ["0 of 8", "Not run"] and b == ["2 of 3", "Met: ERM's training error is 1.5 %"]
    assert d == ["1 of 3", "Missed: ERM's training error is 5.0 %, above 2 %"]


def test_the_front_figure_and_a_readers_plot_link_to_their_rows():
    def linked(piece):
        address = BeautifulSoup(piece.source, "html.parser").select_one("a[download$='.csv']")["href"]
        return pd.read_csv(io.BytesIO(base64.b64decode(address.partition(",")[2])), encoding="utf-8-sig")

    rows = study.recorded().query("dataset == 'cifar10-subset' and metric == 'trace'")
    assert linked(scale_of(recorded_results()[0].records, "trace")).value.tolist() == pytest.approx(rows.value.tolist())
    front = linked(overview.with_rows(recorded_results()))
    assert front.groupby("metric").size().to_dict() == {"trace": 80, "corruption_error": 80}  # ten recipes, eight seeds


def test_part_a_passes_its_gate_and_is_as_precise_as_planned():
    main = Evidence(recorded_results()).main
    halves = {each.question.table: each.effect.half for each in answers(QUESTIONS, [main])}
    assert not unfitted(main) and halves["Table 2"] <= 0.015 and halves["Table 5"] <= 0.04


def test_the_errata_are_right_that_only_sign_steps_show_a_gain():
    errors = study.recorded().query("dataset == 'cifar10-sweep'").pivot_table("value", "metric", "label_smoothing")
    normalised, sign = (errors.loc[f"printed_l2/{reading}/pgd_error"] for reading in ("normalised", "sign"))
    on_sweep = {"dataset": "cifar10-sweep", "label_smoothing": (0, 0.1)}
    assert compare(study.recorded(), normalised.name, **on_sweep).high > 0
    assert compare(study.recorded(), sign.name, **on_sweep).verdict == "holds"
    assert normalised[0] < 0.591 and sign[0] > 0.785  # the ends of the paper's Table 7
    stronger = study.recorded().query("dataset == 'cifar10' and augmentation == 'erm'").groupby("metric").value.mean()
    assert stronger[normalised.name] < 0.591 and stronger[sign.name] > 0.785
    text = visible(errata.l2_steps(recorded_results()).source)
    assert "59.1 to 78.5" in text and f"{100 * sign[0.1]:.1f} ±" in text


def test_a_seed_is_shown_once_all_its_runs_have_finished_or_failed():
    rows = results({"erm": [0.5, 0.5, 0.5], "cutout": [0.4, None, 0.4]}).records
    waiting = rows.tail(1).assign(status="pending", metric="linf", value=float("nan"))
    assert set(whole_seeds(pd.concat([rows, waiting], ignore_index=True)).seed) == {0, 1}
    domains = {"art_painting": 2, "cartoon": 2, "photo": 2, "sketch": 1}
    pacs = [results({"erm": [0.5] * seeds}, dataset="pacs", held_out=name).records for name, seeds in domains.items()]
    assert set(whole_seeds(pd.concat(pacs, ignore_index=True)).seed) == {0}
    assert whole_seeds(pacs[0]).empty


def test_the_readmes_findings_are_up_to_date():
    text = (ROOT / "README.md").read_text()
    assert "AugMix" in text and readme.refreshed(text) == text, "run python -m helpers.chapters.readme"
    assert readme.refreshed(text.replace("[Evidence]", "[Proof]")) == text


def test_the_records_support_each_finding():
    found = findings(recorded_results(), FRONT_PAGE + CONCLUSIONS + OPENINGS)
    assert [each.headline for each in found if not each.is_supported] == []


def test_other_records_would_not():
    """Each finding falls in one of three other worlds, all of which pass the gate."""
    rows = study.recorded()
    reversed_ = 1 / (1 + rows.value.abs())
    worlds = (
        reversed_,
        reversed_.where(rows.metric == "trace", rows.value),
        rows.value * (1 + 5 * rows.label_smoothing),
    )
    studies = (by_dataset(rows.assign(value=each.mask(rows.metric == "train_error", rows.value))) for each in worlds)
    versions = zip(*(findings(each, CONCLUSIONS + OPENINGS) for each in studies), strict=True)
    assert [found[0].headline for found in versions if all(each.is_supported for each in found)] == []


def test_a_clean_error_is_not_mistaken_for_that_on_unseen_domains():
    on = Evidence(recorded_results())
    assert "on the domains that it has seen" in scale_of(on.pacs.records).source
    assert "domains" not in scale_of(on.main.records).source
