import base64
import io
import re
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from helpers import analysis, audit, models, plots, study
from helpers.book.build import CHAPTERS
from helpers.cli import main
from tests.support import ROOT, dead_links, trained, visible
from tests.system.installing import installed, outside, run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built from records alone, into a folder that holds the user's own files."""
    folder = tmp_path_factory.mktemp("book")
    (folder / "html").mkdir()
    for mine in ("notes.txt", "html/CNAME"):
        (folder / mine).write_text("mine")
    found = study.run("smoke", augmentations="erm,cutout,sam,ball", unsmoothed="cutout,sam,ball")
    table_1 = study.run("digits", epochs=2, seeds=2, test_images=50, flatness_images=10, flatness_draws=4)
    found = pd.concat([table_1, found])  # as in the default build
    found.replace({"mnist5k": "数字", "CutOut": "_mine.py:f"}).to_csv(folder / "r.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROBUSTBOOK_HOME", str(folder / "home"))
        assert main(["build", "--records", str(folder / "r.csv"), "--output", str(folder)]) == 0
    return folder / "html"


def test_a_book_is_built_from_records_alone(site):
    assert not (site.parent / "home" / "store").exists() and not dead_links(site)
    assert (site.parent / "notes.txt").exists() and (site / "CNAME").exists()
    pages = {name: (site / "notebooks" / f"{name}.html").read_text() for name in CHAPTERS}
    pages = {name: re.sub(r"base64,[\w+/=]+", "", page) for name, page in pages.items()}  # images can spell anything
    assert all('type="range"' in page and "VBox" not in page for page in pages.values())
    for page in (pages[name] for name in CHAPTERS[1:]):
        assert page.index("<strong>Yours.") < page.index("<strong>Recorded.")


def test_each_call_into_the_package_links_to_its_definition(site):
    for name in CHAPTERS:
        page = BeautifulSoup((site / "notebooks" / f"{name}.html").read_text(), "html.parser")
        code = "\n".join(block.text for block in page.select(".cell_input pre"))
        links = {link.text: link["href"] for link in page.select("a.source")}
        assert set(re.findall(r"\b((?:analysis|plots|study|measure|theory)\.\w+)\(", code)) <= set(links) != set()
        for call, address in links.items():
            file, _, line = address.partition("#")
            source = (site / "notebooks" / file).read_text().partition(f'id="{line}"')[2]
            assert re.search(rf"(def|class) {call.rpartition('.')[2]}\b", visible(source)[:400])


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    """An offline phone, which opens pages from file://. An error or a request to the network fails the test."""
    problems = []
    phone = {"viewport": {"width": 390, "height": 800}, "reduced_motion": "reduce"}
    with browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"], **phone) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
        yield page
    assert not problems


def visit(page, path):
    """Waits for the maths, and opens every fold."""
    page.goto(path.as_uri())
    page.evaluate("async () => { await window.MathJax?.startup.promise; await document.fonts.ready }")
    page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")


def cut_off_tables(page):
    """Their text. A table is fitted in the frame after its size changes, so this waits for three."""
    return page.evaluate(
        """async () => {
            for (const _ of Array(3)) await new Promise(requestAnimationFrame);
            return [...document.querySelectorAll("table")].filter(table =>
                table.scrollWidth > table.parentElement.clientWidth + 1
                || table.getBoundingClientRect().right > innerWidth).map(table => table.innerText);
        }"""
    )


def hidden_parts_of_demos(page):
    """With each picture at the top of the screen, what is out of sight: it, the next one or a slider."""
    hidden = page.locator(".demo").evaluate_all(
        """demos => demos.flatMap(demo => [...demo.querySelectorAll("img")].flatMap((picture, i, pictures) => {
            scrollBy({top: picture.getBoundingClientRect().top - 60, behavior: "instant"});  // beneath the header
            return [...pictures.slice(i, i + 2), ...demo.querySelectorAll("input")].map(part => {
                const {x, width, top, bottom} = part.getBoundingClientRect();
                const seen = [top + 1, bottom - 1].every(y => document.elementFromPoint(x + width / 2, y) === part);
                return seen ? "" : part.alt || part.ariaLabel;
            });
        }))"""
    )
    return [part for part in hidden if part]


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_every_slider_changes_a_figure_that_shares_its_screen(site, page, chapter):
    visit(page, site / "notebooks" / f"{chapter}.html")
    demos = page.locator(".demo").all()
    assert demos and not hidden_parts_of_demos(page)
    for demo in demos:
        for slider in demo.locator("input").all():
            slider.press("Home")
            before = demo.locator(".panels").screenshot(), demo.locator("figcaption").inner_text()
            slider.press("End")
            assert (
                demo.locator(".panels").screenshot() != before[0]
                and demo.locator("figcaption").inner_text() != before[1]
            )


def test_after_back_a_thumb_agrees_with_its_picture(site, page):
    def state():
        thumb, value, picture = (demo.locator(part).first for part in ("input", "output", "img"))
        return thumb.input_value(), value.inner_text(), picture.get_attribute("src")

    visit(page, site / "notebooks" / "flatness.html")
    demo = page.locator(".demo").first
    first = state()
    demo.locator("input").first.press("End")
    moved = state()
    page.goto((site / "book" / "references.html").as_uri())
    page.go_back()
    assert first != moved and state() in (first, moved)


def test_every_page_fits_a_phone_typesets_its_maths_and_describes_its_images(site, page):
    for path in [*site.glob("book/**/*.html"), *site.glob("notebooks/*.html")]:
        visit(page, path)
        assert not cut_off_tables(page), path
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
        assert page.locator("article img:not([alt]), mjx-merror, .math:not(:has(mjx-container))").count() == 0, path
        assert not re.search("λ_max|μ_PAC", "".join(page.locator(".report").all_inner_texts())), path


def test_a_wide_audit_fits_a_phone_and_names_each_value(page, home, digits):
    names = [f"checkpoint_{number}" for number in range(6)]
    model = trained(models.build("tiny", 1, 10), digits.train, steps=40)
    audit.run(dict.fromkeys(names, model), "mnist5k", images=20, measures="clean").save("out")
    visit(page, home.parent / "out" / "audit.html")
    assert not cut_off_tables(page)
    cells = page.locator("tbody tr").first.locator("td").all_inner_texts()
    assert [cell.split()[0] for cell in cells] == names


def test_the_search_works_from_a_folder_and_leads_to_the_place(site, page):
    page.goto((site / "search.html").as_uri() + "?q=gradient+masking")
    expect(page.locator("#search-results")).to_contain_text("Search finished")
    assert page.locator("ul.search a[href*='adversarial.html#']").count()
    page.goto((site / "search.html").as_uri() + "?q=pseudo")
    page.locator("ul.search a[href$='beyond.html']").click()
    expect(page.locator("article span.highlighted").first).to_be_in_viewport()


@pytest.mark.parametrize(("path", "prompt"), [("clusters", "$ "), ("api", ">>> ")])
def test_the_copy_button_takes_commands_without_prompts_or_output(site, page, path, prompt):
    visit(page, site / "book" / "manual" / f"{path}.html")
    blocks = page.locator("div.highlight:has(.gp)").all()
    assert blocks
    for block in blocks:
        commands = re.findall(rf"^(?:{re.escape(prompt)}|\.\.\. )((?:.*\\\n)*.*)", block.inner_text(), re.M)
        block.locator(".copybtn").dispatch_event("click")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert commands and [*filter(None, copied.splitlines())] == "\n".join(commands).splitlines()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_pages_follow_the_systems_theme_and_stay_legible(site, page, scheme):
    page.emulate_media(color_scheme=scheme)
    visit(page, site / "notebooks" / "flatness.html")
    expect(page.locator("html")).to_have_attribute("data-theme", scheme)
    # WCAG's contrast ratio, against the nearest opaque background. Figures are drawn in black.
    ratios = page.locator(".report :is(th, td, .verdict, figcaption, label, .panels img)").evaluate_all(
        """parts => {
            const channels = colour => colour.match(/[\\d.]+/g).map(Number);
            const light = colour => [.2126, .7152, .0722].reduce(
                (sum, weight, i) => sum + weight * (channels(colour)[i] / 255) ** 2.2, .05);
            const behind = part => {
                const colour = getComputedStyle(part).backgroundColor;
                return channels(colour).length === 3 ? colour : behind(part.parentElement);
            };
            return parts.map(part => light(part.src ? "0 0 0" : getComputedStyle(part).color) / light(behind(part)));
        }"""
    )
    assert min(max(ratio, 1 / ratio) for ratio in ratios) > 4.5


def test_a_downloaded_notebook_runs_in_a_clean_installation(site, page, home, tmp_path):
    for chapter in CHAPTERS:
        page.goto((site / "notebooks" / f"{chapter}.html").as_uri())
        with page.expect_download() as download:
            page.get_by_role("link", name="this notebook").click()
        download.value.save_as(download.value.suggested_filename)
        assert Path(f"{chapter}.ipynb").read_bytes() == (ROOT / "notebooks" / f"{chapter}.ipynb").read_bytes()
    python = installed(tmp_path, "wheel") / "bin" / "python"
    given = "-p profile smoke -p gamma 0.37 -p augmentations erm,cutout -p seeds 1 -p label_smoothing 0"
    run(python, "-m", "papermill", "flatness.ipynb", "out.ipynb", *given.split(), env=outside(python.parent))
    done = nbformat.writes(nbformat.read("out.ipynb", 4))
    assert "<output>0.37" in done and "mnist5k: model tiny" in done


@pytest.mark.parametrize("chapter", CHAPTERS[1:])
def test_a_chapters_first_screen_has_its_figure(site, page, chapter):
    page.goto((site / "notebooks" / f"{chapter}.html").as_uri())
    expect(page.locator(".report img").first).to_be_in_viewport()


def test_no_page_is_over_one_and_a_half_megabytes(site):
    """With the recorded study, and as many slider stops as the default book has."""
    assert max(path.stat().st_size for path in site.rglob("*.html")) < 1.5e6


def test_a_pages_figure_is_smaller_than_its_file_and_looks_the_same(page):
    effects = analysis.compare_each(study.recorded().query("dataset == 'pacs'"), "domain_error", augmentation="erm")
    (panel,) = plots.forest(effects).panels
    whole = "data:image/svg+xml;base64," + base64.b64encode(panel.as_file("svg")).decode()

    def pixels(address):
        page.set_content(f'<img src="{address}">')
        return np.array(Image.open(io.BytesIO(page.locator("img").screenshot())), int)

    assert len(panel.uri) < 0.8 * len(whole)
    assert abs(pixels(panel.uri) - pixels(whole)).max() < 80  # of 255, at an edge that moved by a hundredth


def test_each_finding_links_to_evidence_that_shares_its_screen(site, page):
    page.goto((site / "book" / "index.html").as_uri())
    links = page.get_by_role("link", name="Evidence").evaluate_all("links => links.map(link => link.href)")
    assert len(links) >= 5
    for link in (link for link in links if "#" in link):
        page.goto(link)
        page.evaluate("async () => { await window.MathJax?.startup.promise }")
        expect(page.locator(f"[id='{link.partition('#')[2]}']")).to_be_in_viewport()
