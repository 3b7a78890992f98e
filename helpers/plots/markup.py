"""Pieces of a page. Plain text is escaped wherever it enters, so users' names can never become markup."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from helpers.plots import symbols

STYLESHEET = Path(__file__).with_name("report.css")
TABLE_SCRIPT = Path(__file__).with_name("tables.js")


@dataclass(frozen=True, repr=False)
class Html:
    source: str

    def _repr_html_(self) -> str:
        return f'<style>{STYLESHEET.read_text()}</style><div class="report">{self.source}</div>'

    def __repr__(self) -> str:
        return "<a table or figure; it needs a display that shows HTML>"


def _as_text(part: object) -> str:
    return symbols.in_html(html.escape(str(part))).replace(" %", "\u00a0%")  # a line never starts with the sign


def join(parts: Iterable[object]) -> Html:
    return Html("".join(part.source if isinstance(part, Html) else _as_text(part) for part in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """`tag("p", "text", class_="note")`. Underscores in an attribute's name become hyphens."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"' for key, value in attributes.items()
    )
    return Html(f"<{name}{written}>" + ("" if name in ("img", "input", "br") else f"{join(children).source}</{name}>"))


def note(*children: object) -> Html:
    return tag("p", *children, class_="fine")


def lines(first: object, *rest: object) -> Html:
    """A table cell with smaller lines under its first."""
    return join([first, *(tag("small", line) for line in rest if line)])


def unbroken(text: str) -> Html:
    return tag("span", text, class_="whole")


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell, scope="col") for cell in header)))
    body = (tag("tr", tag("th", row[0], scope="row"), *(tag("td", cell) for cell in row[1:])) for row in rows)
    return tag("div", tag("table", head, tag("tbody", *body)), class_="scrolls", tabindex=0)
