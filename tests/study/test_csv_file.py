import shutil
from pathlib import Path

import pandas as pd
import pytest

from helpers.cli import main
from helpers.study import archive, csv_file, earlier
from helpers.study import run as run_study
from tests.support import ONE_RUN, settings, weight_times, write_pictures


def run(csv=None, **values):
    """Without the command's verdicts, which take longer than such a study."""
    found = run_study("smoke", csv=csv, **ONE_RUN | values)
    assert set(found.status) == {"ok"}
    return found


def study(*options, **values):
    return main(["study", *settings(**values), *options])


def test_a_study_carries_on_from_its_csv_on_another_machine(home, capsys):
    run("records.csv")
    first = Path("records.csv").read_text()
    shutil.rmtree(home / "store")
    run("records.csv", seeds=2)
    assert Path("records.csv").read_text().startswith(first) and len(weight_times(home)) == 1


def test_a_run_that_trains_again_is_measured_again_even_if_its_losses_agree(home):
    here = run("r.csv").query("metric == 'clean_loss'").value.item()
    elsewhere = pd.read_csv("r.csv")
    elsewhere.loc[elsewhere.metric == "clean_loss", "value"] = 9
    elsewhere.to_csv("r.csv", index=False)
    shutil.rmtree(home / "store")
    run("r.csv", measures="clean,corruptions")
    now, aside = (pd.read_csv(name).query("metric == 'clean_loss'") for name in ("r.csv", "r.replaced-1.csv"))
    assert now.value.tolist() == pytest.approx([here]) and aside.value.tolist() == [9]


def as_if_trained_elsewhere(rows):
    return rows.assign(value=rows.value + 9)


@pytest.mark.parametrize("has_weights", [False, True])
def test_a_run_that_trains_again_keeps_no_value_of_the_network_that_is_gone(home, has_weights):
    elsewhere = as_if_trained_elsewhere(run(measures="clean,flatness,linf"))
    csv_file.write(elsewhere, Path("r.csv"))
    shutil.rmtree(home / "store")
    if has_weights:
        run()
    found = run("r.csv", measures="clean,linf,corruptions")
    now, aside = (csv_file.read([name]) for name in ("r.csv", "r.replaced-1.csv"))
    assert now.value.tolist() == found.value.tolist() and aside.value.tolist() == elsewhere.value.tolist()
    assert set(found.value).isdisjoint(elsewhere.value)


def test_rounded_losses_are_those_of_the_same_network(home):
    first = run(measures="clean,flatness")
    csv_file.write(first.round({"value": 2}), Path("r.csv"))
    run("r.csv")
    assert set(csv_file.read(["r.csv"]).metric) == set(first.metric)


def test_data_sets_that_share_a_run_each_keep_their_own_training(home):
    first = run()
    both = pd.concat([as_if_trained_elsewhere(first).assign(dataset="other"), first])
    csv_file.write(both, Path("r.csv"))
    shutil.rmtree(home / "store")
    assert run("r.csv").value.tolist() == first.value.tolist() and not weight_times(home)
    assert csv_file.read(["r.csv"]).value.tolist() == both.value.tolist()


def test_a_csv_is_filled_in_pieces_but_never_mixes_settings_unseen(home):
    def methods_after(**values):
        run("records.csv", **values)
        return set(csv_file.read(["records.csv"]).query("metric == 'clean_error'").augmentation)

    assert methods_after() == {"erm"} and methods_after(augmentations="ball", seeds=[3]) == {"erm", "ball"}
    assert methods_after(augmentations="ball", test_images=9) == {"ball"}
    assert methods_after(test_images=9, learning_rate=0.5) == {"erm", "ball"}
    rates = csv_file.read(["records.csv"]).query("metric == 'clean_error'")[["augmentation", "learning_rate"]]
    assert rates.to_numpy().tolist() == [["ball", 0.1], ["erm", 0.5]]
    assert csv_file.read(["records.replaced-1.csv"]).query("metric == 'clean_error'").samples.tolist() == [50, 50]


def test_a_measurement_with_rows_cut_off_is_not_taken_for_whole(home, smoke_records):
    found = csv_file.read([smoke_records]).query("measurement.str.startswith('clean')")
    assert len(earlier.trainings(found.iloc[:-1])) == len(set(found.run)) - 1


def test_the_csv_keeps_other_data_sets_and_spares_other_files(home, capsys):
    run("records.csv")
    run("records.csv", dataset=write_pictures(Path("=SUM(1) é"), ["a", "b"]).absolute())
    assert set(pd.read_csv("records.csv").dataset) == {"mnist5k", "'=SUM(1) é"}
    assert set(csv_file.read(["records.csv"]).dataset) == {"mnist5k", "=SUM(1) é"}
    Path("notes.csv").write_text("mine")
    assert study("--csv", "notes.csv") == 2 and Path("notes.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["007", "NA", "'quoted", "-1", "@x", 'a,"b"', "<b>"])
def test_text_survives_the_csv(tmp_path, smoke_records, name):
    written = csv_file.read([smoke_records]).head(8).assign(dataset=name)
    csv_file.write(written, tmp_path / "a.csv")
    pd.testing.assert_frame_equal(csv_file.read([tmp_path / "a.csv"]), written)


@pytest.mark.parametrize(("samples", "value"), [("4.000", "0,5"), ("4,000", "0.5"), ("4000", "1.250")])
def test_a_separator_that_may_mark_thousands_is_refused(tmp_path, samples, value):
    lines = ["dataset;augmentation;label_smoothing;seed;metric;samples;value", "d;erm;0;0;trace;10;2,125"]
    (tmp_path / "a.csv").write_text("\n".join([*lines, f"d;erm;0;1;trace;{samples};{value}"]))
    with pytest.raises(ValueError, match=r"line 3: \w+ must be a plain number"):
        csv_file.read([tmp_path / "a.csv"])


def test_records_as_a_spreadsheet_saves_them(tmp_path, smoke_records):
    written = csv_file.read([smoke_records]).head(8)
    text = written.rename(columns=str.title).to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "a.csv").write_bytes(f"My results\r\n{text};;;\r\n".encode("utf-16"))
    pd.testing.assert_frame_equal(csv_file.read([tmp_path / "a.csv"] * 2), written)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("d,erm,0,0,m,abc", "line 2: value"),
        ("d,erm,0_1,0,m,1", "line 2: label_smoothing"),
        ("d,erm,0,0,m", "line 2 has 5 fields"),
        ('d,erm,0,0,"m,1\nd,erm,0,1,m,1', "quotation mark is left open"),
        ("d,erm,0,0,m,1,2", "Expected 6 fields in line 2"),
        ("d,erm,0,1e99,m,1", "line 2: seed"),
        ("Total,,0,0,,1", "line 2.* no augmentation"),
        ("d,erm,0,0,m,1\nd,ERM,0,0,m,2", "two values"),
    ],
)
def test_faulty_records(tmp_path, rows, message):
    (tmp_path / "a.csv").write_text(",".join(csv_file.REQUIRED) + "\n" + rows)
    with pytest.raises(ValueError, match=message):
        csv_file.read([tmp_path / "a.csv"])


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}])
def test_what_a_user_adds_survives(home, form):
    run("r.csv")
    ours = pd.read_csv("r.csv", dtype=str).assign(**{"My remark": "=A1*2"})
    ours.loc[0, "note"] = "checked"
    typed = {"dataset": "mnist5k", "augmentation": "Theirs", "label_smoothing": 0, "seed": 0, "metric": "clean_error"}
    copied = ours.head(1).assign(metric="my_metric", value=3)
    mine = pd.concat([ours, pd.DataFrame([typed | {"value": 0.125}]), copied])
    Path("r.csv").write_text("My results\n" + mine.to_csv(index=False, **form))
    Path("link.csv").symlink_to("r.csv")
    run("link.csv", seeds=2)
    after = pd.read_csv("r.csv", skiprows=1, **form)
    assert Path("r.csv").read_text().startswith("My results\n") and len(after) == len(mine) + len(ours)
    assert after.value[len(ours) : len(mine)].tolist() == [0.125, 3] and after.augmentation[len(ours)] == "Theirs"
    assert after["My remark"].tolist()[: len(ours)] == ["=A1*2"] * len(ours) and after.note[0] == "checked"
    assert not list(Path().glob("*replaced*"))


def test_a_typed_row_gives_way_only_to_a_run_with_its_settings(home):
    rows = (f"mnist5k,erm,0,0,clean_error,0.5,{epochs}" for epochs in ("", 200))
    Path("r.csv").write_text("\n".join([",".join([*csv_file.REQUIRED, "epochs"]), *rows]))
    run("r.csv")
    assert len(pd.read_csv("r.replaced-1.csv")) == 1
    assert pd.read_csv("r.csv").query("metric == 'clean_error'").epochs.tolist() == [200, 2]


def test_a_windows_code_page_is_refused_and_left_as_it_was(home, capsys):
    content = f"{','.join(csv_file.REQUIRED)},remark\nd,erm,0,0,m,1,zły\n".encode("cp1250")
    Path("r.csv").write_bytes(content)
    assert study("--csv", "r.csv") == 2 and Path("r.csv").read_bytes() == content
    assert "line 2: this is not UTF-8" in capsys.readouterr().err


def test_edited_records_never_reach_the_store(home):
    run("r.csv")
    measured = csv_file.read(["r.csv"])
    pd.read_csv("r.csv").round({"value": 1}).assign(remark="rounded").to_csv("r.csv", index=False)
    shutil.rmtree(home / "store")
    assert study("--records", "r.csv", "--csv", "copy.csv") == 0
    run("r.csv")
    assert not (home / "store").exists()
    run("fresh.csv")
    run("r.csv")
    assert (
        sorted(csv_file.read(["r.csv"]).value) == sorted(csv_file.read(["fresh.csv"]).value) == sorted(measured.value)
    )
    assert set(pd.read_csv("r.csv").remark) == set(pd.read_csv("r.replaced-1.csv").remark) == {"rounded"}


def test_a_file_that_cannot_be_written_is_found_before_training(home, capsys):
    Path("file").touch()
    assert study("--csv", "file/r.csv") == 2 and "Cannot write file/r.csv" in capsys.readouterr().err
    assert not weight_times(home)


def test_a_failure_gives_way_to_the_result(home):
    Path("mine.py").write_text("def f(images): return images if len(images) == 2 or open('ready') else None")
    assert study("--csv", "r.csv", augmentations="mine.py:f") == 1
    Path("ready").touch()
    run("r.csv", augmentations="mine.py:f")
    assert set(pd.read_csv("r.csv").status) == {"ok"} and not list(Path().glob("*replaced*"))


def test_a_name_that_ends_in_gz_is_compressed(smoke_records, tmp_path):
    rows = csv_file.read([smoke_records])
    csv_file.write(rows, tmp_path / "r.csv.gz")
    assert len(pd.read_csv(tmp_path / "r.csv.gz")) == len(rows) and csv_file.read([tmp_path / "r.csv.gz"]).equals(rows)
    (tmp_path / "cut.csv.gz").write_bytes((tmp_path / "r.csv.gz").read_bytes()[:-100])
    with pytest.raises(ValueError, match="not a whole gzip file"):
        csv_file.read([tmp_path / "cut.csv.gz"])


def test_the_recorded_studies_pass_the_checks_that_they_skip():
    checked = csv_file.read(list(archive.RECORDED.values()))
    pd.testing.assert_frame_equal(archive.recorded(), checked, check_exact=True)
