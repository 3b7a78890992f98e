import subprocess

import pandas as pd
import pytest

from helpers import export, study
from helpers.plots import latex

NAMES = ["α=0.2", "λ_max", "L∞ ± −1", "é ł ą", "[x]", "*", "&%$#_{}\\~^", "模型 🙂", "a--b <c>", "two\n\nlines", "(a)"]


def compiled(source, folder):
    """The text of the PDF. Nothing may be missing from it, or stick out into the margin."""
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (folder / "paper.tex").write_text(f"{preamble}\n{source}\\end{{document}}", encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, input=b"", capture_output=True)
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-1500:]
    assert "Missing character" not in log and "Overfull" not in log
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, text=True)


@pytest.mark.system
def test_names_stay_text_in_cells_headings_and_the_caption_of_a_table_wider_than_the_page(tmp_path):
    frame = pd.DataFrame([[name, *["1.0 ± 0.2"] * len(NAMES)] for name in NAMES], columns=["Model", *NAMES])
    text = compiled(latex.table(frame, " ".join(NAMES)), tmp_path)
    for shown in ("α=0.2", "L∞ ± −1", "[x]", "&%$#", "[U+6A21][U+578B] [U+1F642]", "a--b <c>"):
        assert "".join(text.split()).count(shown.replace(" ", "")) == 3, shown


@pytest.mark.system
def test_every_letter_and_symbol_compiles(tmp_path):
    codes = [*range(0x500), *range(0x2000, 0x2300)]
    tables = (pd.DataFrame({"": ["".join(map(chr, codes[at : at + 32]))]}) for at in range(0, len(codes), 32))
    compiled("\\clearpage\n".join(latex.table(each, "All") for each in tables), tmp_path)


@pytest.mark.system
def test_a_studys_tables_compile_with_the_users_labels_and_its_values(tmp_path):
    rows = study.recorded().query("dataset == 'cifar10-subset' and augmentation in ['erm', 'augmix']")
    rows = rows[rows.metric.isin(["clean_error", "trace", "linf/pgd_error"])]
    export.save(rows.replace({"method": {"AugMix": "α=0.2"}}), tmp_path)
    text = compiled((tmp_path / "verdicts.tex").read_text(encoding="utf-8"), tmp_path)
    error = rows.query("augmentation == 'augmix' and label_smoothing == 0 and metric == 'clean_error'").value.mean()
    assert any("α=0.2" in line and f"{100 * error:.1f}" in line for line in text.splitlines())
