import contextlib
import os
import shutil
import signal
import subprocess
import symtable
import sys
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest

from helpers import book
from helpers.book import build, execution
from helpers.book.build import CHAPTERS, VERDICTS
from helpers.cli import main
from helpers.study.settings import READERS
from helpers.study.stopping import Signals
from tests.book.pages import cells
from tests.support import ROOT, dead_links, wait_for, write_pictures


def papermill(chapter, **parameters):
    options = [part for name, value in ({"profile": "smoke"} | parameters).items() for part in ("-p", name, str(value))]
    command = [sys.executable, "-m", "papermill", ROOT / "notebooks" / f"{chapter}.ipynb", "out.ipynb", *options]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.system
@pytest.mark.parametrize("chapter", CHAPTERS)
def test_papermill_runs_each_notebook_with_parameters(home, chapter):
    grid = {"augmentations": "erm,ball", "label_smoothing": "[0,0.2]", "epochs": 1, "seeds": 1, "device": "cpu"}
    done = papermill(chapter, dataset=write_pictures(Path("my 数据"), ["a", "b"]), gamma=0.37, epsilon=0.13, **grid)
    assert done.returncode == 0, done.stderr
    outputs = [output for cell in nbformat.read("out.ipynb", 4).cells for output in cell.get("outputs", ())]
    page = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert ("<output>0.13" if chapter == "adversarial" else "<output>0.37") in page
    assert not [output for output in outputs if output.get("name") == "stderr"]
    if chapter != "translation":
        assert page.index("my 数据: model tiny, 1 epoch") < page.index("CIFAR-10 subset: model deep")
        assert "4 to train" in done.stderr


@pytest.mark.system
def test_plain_papermill_refuses_a_misspelt_parameter(home):
    done = papermill("flatness", epohcs=1)
    assert done.returncode and "did you mean 'epochs'" in done.stderr.strip().splitlines()[-1]
    assert not (home / "store").exists()


def test_a_misspelt_parameter_is_refused_until_it_is_corrected():
    namespace = {"torch": "imported", "weights": "from an earlier run of all the cells"}
    for _ in range(2):
        before = set(namespace)
        namespace |= {"before": before, "profile": "smoke", "epohcs": 1, "seeds": None}
        with pytest.raises(ValueError, match="did you mean 'epochs'"):
            book.parameters(namespace, before)
    assert book.parameters(namespace | {"epochs": 1, "_i3": "IPython's"}, before) == {"epochs": 1}


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_chapter_hides_no_code_and_sets_no_parameter_by_accident(chapter):
    code = [cell for cell in cells(f"notebooks/{chapter}.ipynb") if cell.cell_type == "code"]
    assert not [tag for cell in code for tag in cell.metadata.get("tags", ()) if tag.startswith("remove")]
    others = "\n".join(cell.source for cell in code if "parameters" not in cell.metadata.get("tags", ()))
    assigned = {
        each.get_name() for each in symtable.symtable(others, chapter, "exec").get_symbols() if each.is_assigned()
    }
    assert not assigned & {*READERS, "profile", "records"}


@pytest.mark.system
def test_a_broken_cell_or_page_fails_every_time_and_the_last_book_stays(home, monkeypatch, capsys):
    source = home / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "_build", "helpers", "tests"))
    monkeypatch.setattr(build, "sources", lambda: source)

    def replace_code(page, code):
        notebook = nbformat.read(ROOT / page, 4)
        notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
        notebook.cells.append(nbformat.v4.new_code_cell(code, id="last"))
        nbformat.write(notebook, source / page)

    def build_with(code):
        replace_code(VERDICTS, "pass")
        replace_code("notebooks/translation.ipynb", code)
        return main(["build", "--profile", "smoke", "--chapter", "translation"])

    assert build_with("'good'") == 0 and not dead_links(Path("_build/html"))
    before = {path: path.read_bytes() for path in Path("_build").rglob("*") if path.is_file()}
    assert build_with("1 / 0") == build_with("1 / 0") == 1 and "ZeroDivisionError" in capsys.readouterr().err
    (source / "book" / "protocol.md").write_text("# Protocol\n\n[broken](nowhere.md)")
    assert build_with("'good'") == 1 and "nowhere" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("_build").rglob("*") if path.is_file()} == before


@pytest.mark.system
def test_a_notebook_runs_again_only_when_an_input_changes(home):
    def outputs(code="import uuid; uuid.uuid4()", gamma=1, records="a"):
        notebook = nbformat.read(ROOT / "notebooks" / "translation.ipynb", 4)
        notebook.cells = [nbformat.v4.new_code_cell(code, id="0")]
        nbformat.write(notebook, "page.ipynb")
        Path("records.csv").write_text(records)
        execution.execute([Path("page.ipynb")], {"gamma": gamma}, Path("records.csv"), 1)
        return nbformat.read("page.ipynb", 4).cells[-1].outputs[0].data["text/plain"]

    assert outputs() == outputs()
    assert len({outputs(), outputs(gamma=2), outputs(records="b"), outputs("import uuid\nuuid.uuid4()")}) == 4


@pytest.mark.system
def test_notebooks_that_share_a_kernel_share_no_names_and_a_dead_one_is_named(home):
    def run(*codes):
        notebook = nbformat.read(ROOT / "notebooks" / "translation.ipynb", 4)
        paths = [Path(f"{index}.ipynb") for index in range(len(codes))]
        for path, code in zip(paths, codes, strict=True):
            notebook.cells = [nbformat.v4.new_code_cell(code, id="0")]
            nbformat.write(notebook, path)
        execution.execute(paths, {}, paths[0], 1)

    with pytest.raises(execution.BuildError, match=r"1\.ipynb failed: NameError"):
        run("left = 1", "left")
    with pytest.raises(execution.BuildError, match=r"0\.ipynb failed: its kernel died"):
        run("import os; os._exit(1)", "2")


def test_ctrl_c_stops_a_notebook_and_its_kernel(home):
    notebook = nbformat.read(ROOT / "notebooks" / "translation.ipynb", 4)
    code = f"import os, time; open('pid', 'w').write(str(os.getpid())); os.kill({os.getpid()}, {signal.SIGINT.value})"
    notebook.cells = [nbformat.v4.new_code_cell(f"{code}; time.sleep(10**6)")]
    nbformat.write(notebook, "page.ipynb")
    Path("records.csv").touch()
    with pytest.raises(KeyboardInterrupt), Signals().caught(signal.SIGINT):
        execution.execute([Path("page.ipynb")], {}, Path("records.csv"), 1)
    with contextlib.suppress(psutil.NoSuchProcess):
        kernel = psutil.Process(int(Path("pid").read_text()))
        wait_for(lambda: kernel.status() == psutil.STATUS_ZOMBIE, 30)


@pytest.mark.parametrize(
    ("given", "chapters", "trained"),
    [
        ({"gamma": 1}, CHAPTERS, ["digits", "quick"]),
        ({"epochs": 1}, CHAPTERS, ["quick"]),
        ({}, ["adversarial"], ["quick"]),
    ],
)
def test_only_the_default_study_brings_a_small_table_1(monkeypatch, given, chapters, trained):
    monkeypatch.setattr(build.study, "run", lambda name, **options: pd.DataFrame({"profile": [name]}))
    assert build._train("quick", given, chapters, None).profile.tolist() == trained
