from xml.etree import ElementTree

import pytest

from helpers.plots.drawing import Drawing
from helpers.plots.markup import tag
from helpers.study.measures.entries import all_metrics


def drawn(title, **options):
    drawing = Drawing(**options)
    with drawing.panel("A title", title=title):
        pass
    return drawing.panels[0]


def test_a_symbol_is_typeset_in_text_and_not_in_attributes():
    written = tag("p", "<σ_max / σ_min>, μ_PAC-Bayes.", title="λ_max").source
    assert written == '<p title="λ_max">&lt;σ<sub>max</sub> / σ<sub>min</sub>&gt;, μ<sub>PAC-Bayes</sub>.</p>'


def test_no_metrics_label_shows_an_underscore():
    labels = [tag("p", metric.label).source for metric in all_metrics()]
    assert "<p>λ<sub>max</sub></p>" in labels and not [label for label in labels if "_" in label]


@pytest.mark.parametrize("name", ["my_max", "λ_small", "λ_max_2", "λ_max.py:f", "run-λ_max", "猫_max", "$x_{$"])
def test_a_users_name_stays_plain(name):
    assert tag("p", name).source == f"<p>{name}</p>"
    assert f">{name}</text>" in drawn(name).as_file("svg").decode()


def test_a_figure_lowers_the_subscript_and_keeps_the_rest_as_text():
    panel = drawn("λ_max of $x_{$ on 猫")
    assert panel.as_file("pdf").startswith(b"%PDF")  # first, since it must leave the figure as it was
    (title,) = (text for text in ElementTree.fromstring(panel.as_file("svg")).iterfind(".//{*}text") if len(text))
    assert (title.text, title[0].text, title[1].tail) == ("λ", "max", " of $x_{$ on 猫")
    assert float(title[0].get("dy")) == -float(title[1].get("dy")) > 0


def test_a_sliders_frame_shows_the_symbol_as_maths():
    reference = drawn("", quick=True)
    reference.figure.axes[0].title.set(text=r"$\mathrm{\lambda}_\mathrm{max}$", parse_math=True)
    assert drawn("λ_max", quick=True).uri == reference.uri
