"""Symbols such as λ_max are written with an underscore, for the terminal. Pages and figures lower the subscript."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib.figure import Figure
from matplotlib.text import Text

# Only these, and only as whole words, since a user's name may hold an underscore too.
_SYMBOL = re.compile(r"(?<![\w.-])([γλμσ])_(max|min|PAC-Bayes|[ci])(?![.-]?\w)")


def in_html(escaped: str) -> str:
    return _SYMBOL.sub(r"\1<sub>\2</sub>", escaped)


def in_svg(source: str) -> str:
    """It stays text, unlike matplotlib's maths, which places each letter for a font that the reader may lack."""
    lowered = r'\1<tspan dy="2" font-size="75%">\2</tspan><tspan dy="-2">&#8202;</tspan>'
    return re.sub(r"(?<=>)[^<]+(?=</text>)", lambda text: _SYMBOL.sub(lowered, text[0]), source)


@contextmanager
def as_maths(figure: Figure) -> Iterator[None]:
    """For a PDF or a bitmap. The text is put back afterwards, because one figure is saved in several forms."""
    found = [(text, text.get_text()) for text in figure.findobj(Text) if _SYMBOL.search(text.get_text())]
    for text, plain in found:
        text.set(text=_SYMBOL.sub(r"$\\mathrm{\1}_\\text{\2}$", plain.replace("$", r"\$")), parse_math=True)
    try:
        yield
    finally:
        for text, plain in found:
            text.set(text=plain, parse_math=False)
