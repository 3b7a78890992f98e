import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from helpers import build
from helpers.chapter import CHAPTERS, notebook_parameters
from helpers.cli import main
from helpers.pages import notebooks, publishing
from tests.support import ROOT, write_pictures


def papermill(chapter, **parameters):
    options = [part for name, value in ({"profile": "smoke"} | parameters).items() for part in ("-p", name, str(value))]
    command = [sys.executable, "-m", "papermill", ROOT / "notebooks" / f"{chapter}.ipynb", "out.ipynb", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_book_is_built_from_records_alone(smoke_records, home):
    Path("out/html").mkdir(parents=True)
    for mine in ("out/notes.txt", "out/html/CNAME"):
        Path(mine).write_text("mine")
    assert main(["build", "--profile", "smoke", "--records", str(smoke_records), "--output", "out"]) == 0
    assert not (home / "store").exists() and Path("out/notes.txt").exists() and Path("out/html/CNAME").exists()
    pages = {name: Path(f"out/html/notebooks/{name}.html").read_text() for name in CHAPTERS}
    pages = {name: re.sub(r"base64,[\w+/=]+", "", page) for name, page in pages.items()}  # images can spell anything
    assert all('type="range"' in page and "VBox" not in page for page in pages.values())
    assert not [name for name, page in pages.items() if "Not measured." in page]
    assert all(f"Table {number} in full" in "".join(pages.values()) for number in range(1, 10))
    front = Path("out/html/book/index.html").read_text()
    assert all(words in front for words in ("Smoothing lowers clean error", "of 100 cases", "CIFAR-10: model lean"))


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_papermill_runs_each_notebook_with_parameters(home, chapter):
    grid = {"augmentations": "erm,ball", "label_smoothing": "[0,0.2]", "epochs": 1, "seeds": 1, "device": "cpu"}
    done = papermill(chapter, dataset=write_pictures(Path("my set"), ["a", "b"]), gamma=0.37, epsilon=0.13, **grid)
    assert done.returncode == 0, done.stderr
    outputs = [output for cell in nbformat.read("out.ipynb", 4).cells for output in cell.get("outputs", ())]
    page = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert ("<output>0.13" if chapter == "adversarial" else "<output>0.37") in page
    assert not [output for output in outputs if output.get("name") == "stderr"]
    if CHAPTERS[chapter]:
        assert "my set: model tiny, 1 epoch" in page and "4 to train" in done.stderr


def test_plain_papermill_refuses_a_misspelt_parameter(home):
    done = papermill("flatness", epohcs=1)
    assert done.returncode and "did you mean 'epochs'" in done.stderr.strip().splitlines()[-1]
    assert not (home / "store").exists()


def test_a_corrected_parameters_cell_replaces_the_one_before():
    history = [
        "# Parameters: doc\nepohcs = 1",
        "x = 3",
        "# Parameters: doc\nepochs = 1\nseeds = None",
        "# Parameters\ngamma = 2\n",
    ]
    namespace = {"In": history, "epohcs": 1, "x": 3, "epochs": 1, "seeds": None, "gamma": 2}
    assert notebook_parameters(namespace) == {"epochs": 1, "gamma": 2}


def test_a_broken_cell_or_page_fails_every_time_and_the_last_book_stays(home, monkeypatch, capsys):
    source = home / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "_build", "helpers", "tests"))
    monkeypatch.setattr(build, "sources", lambda: source)

    def build_with(code):
        notebook = nbformat.read(ROOT / "notebooks" / "translation.ipynb", 4)
        notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "markdown"] + [
            nbformat.v4.new_code_cell(code)
        ]
        nbformat.write(notebook, source / "notebooks" / "translation.ipynb")
        return main(["build", "--profile", "smoke", "--chapter", "translation"])

    assert build_with("'good'") == 0
    before = {path: path.read_bytes() for path in Path("_build").rglob("*") if path.is_file()}
    assert build_with("1 / 0") == build_with("1 / 0") == 1 and "ZeroDivisionError" in capsys.readouterr().err
    (source / "book" / "protocol.md").write_text("# Protocol\n\n[broken](nowhere.md)")
    assert build_with("'good'") == 1 and "nowhere" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("_build").rglob("*") if path.is_file()} == before


def test_a_notebook_runs_again_only_when_an_input_changes(home):
    def outputs(code="import uuid; uuid.uuid4()", gamma=1, records="a"):
        notebook = nbformat.read(ROOT / "notebooks" / "translation.ipynb", 4)
        notebook.cells = [nbformat.v4.new_code_cell(code, id="0")]
        nbformat.write(notebook, "page.ipynb")
        Path("records.csv").write_text(records)
        notebooks.execute(Path("page.ipynb"), {"gamma": gamma}, Path("records.csv"))
        return nbformat.read("page.ipynb", 4).cells[0].outputs[0].data["text/plain"]

    assert outputs() == outputs()
    assert len({outputs(), outputs(gamma=2), outputs(records="b"), outputs("import uuid\nuuid.uuid4()")}) == 4


def test_publishing_touches_only_its_own_files(tmp_path):
    def publish(*names):
        for name in names:
            (tmp_path / "site").mkdir(exist_ok=True)
            (tmp_path / "site" / name).write_text("built")
        publishing.publish(tmp_path / "site", tmp_path / "html")

    publish("old", "kept")
    (tmp_path / "html" / "mine").write_text("mine")
    publish("kept")
    assert {path.name for path in (tmp_path / "html").glob("[!.]*")} == {"kept", "mine"}
    with pytest.raises(ValueError, match="mine was not made by this command"):
        publish("kept", "mine")
    assert (tmp_path / "html" / "mine").read_text() == "mine"
