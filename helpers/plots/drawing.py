"""One style for every figure. A figure is several small panels, which sit side by side or stack on a phone."""

import base64
import io
import itertools
import re
import textwrap
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy
from PIL import Image

from helpers.augment import methods
from helpers.common.checks import unknown
from helpers.common.files import write_atomically
from helpers.plots import symbols
from helpers.plots.markup import Html, tag

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
PINK = "#cc79a7"
SKY = "#56b4e9"
RED = "#d55e00"
GREY = "#555555"
PALETTE = (GREY, BLUE, RED, GREEN, PINK, ORANGE, SKY)
_OTHER_COLOURS = ("#999933", "#44aa99", "#aa4499")
_STYLE = {
    **sns.axes_style("ticks"),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon", "text.parse_math"), False),
    **dict.fromkeys(("font.size", "axes.titlesize", "axes.labelsize"), 9.5),
    **dict.fromkeys(("legend.fontsize", "xtick.labelsize", "ytick.labelsize"), 8.5),
    "axes.titley": 1.0,  # searching for a title's place takes a fifth of the drawing
    "font.sans-serif": ["DejaVu Sans"],
    "lines.markersize": 4.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "robustbook",
    "pdf.fonttype": 42,  # journals refuse Type 3
}
_MISSING_GLYPH = "Glyph .* missing|Matplotlib currently does not support"
_NO_METADATA = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}, "png": {}}


def colour_of(method: str) -> str:
    family = methods.recorded(method).family
    if family in methods.TERMS:
        return methods.TERMS[family].colour
    return _OTHER_COLOURS[zlib.crc32(family.encode()) % len(_OTHER_COLOURS)]


def method_colours(records: pd.DataFrame) -> dict[str, tuple]:
    """A seaborn palette for the `method` column. Methods that share a colour take ever paler shades of it."""
    named = records.drop_duplicates("method")
    palette: dict[str, tuple] = {}
    for colour, labels in named.method.groupby(named.augmentation.map(colour_of)):
        palette.update(zip(labels, sns.light_palette(colour, len(labels) + 1, reverse=True), strict=False))
    return palette


def legend_below(axes: Axes, keys: Mapping[str, Any], **options: Any) -> None:
    """For users' names: matplotlib would leave out an artist whose own label begins with an underscore."""
    axes.figure.legend(keys.values(), keys.keys(), loc="outside lower center", **options)


def markers_for(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), itertools.cycle("os^DvPX")))


def wrapped(label: str, width: int = 19) -> str:
    return textwrap.fill(label, width)


def _uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _compact(svg: bytes) -> bytes:
    """Without what a screen cannot show: indents, the names of groups, turns of 0°, and a point's third decimal."""
    svg = re.sub(rb'\n +(?=<)|(?<=<g) id="[^"]*"| transform="rotate\(-0 [^"<]*"(?=>)', b"", svg)
    return re.sub(rb'<path d="[^"]*', lambda path: re.sub(rb"(\.\d\d)\d+", rb"\1", path[0]), svg)


def data_uri(picture: Image.Image) -> str:
    file = io.BytesIO()
    # Up to a quarter smaller than PNG, and more effort adds little.
    picture.save(file, "WEBP", lossless=True, method=1, quality=25)
    return _uri(file.getvalue(), "webp")


@contextmanager
def _styled() -> Iterator[None]:
    # Text stays text in an SVG, so a browser finds the letters that matplotlib's font lacks.
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        yield


def _fixed_axes(figure: Figure) -> Axes:
    """Its labels stay still from frame to frame, and no ticks are measured to place them."""
    axes = figure.add_axes((0.19, 0.17, 0.78, 0.73))
    axes.xaxis.set_label_coords(0.5, 0, offset_copy(axes.transAxes, figure, y=-21, units="points"))
    axes.yaxis.set_label_coords(0, 0.5, offset_copy(axes.transAxes, figure, x=-36, units="points"))
    return axes


def _label_plainly(axis: Axis) -> None:
    """A log axis writes its powers as maths, which the style turns off so that users' names stay text."""
    low, high = sorted(axis.get_view_interval())
    multiples = (1,) if high > 100 * low else (1, 2, 5) if high > 10 * low else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(ticker.LogLocator(subs=multiples, numticks=9) if high > 2 * low else ticker.AutoLocator())
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


@dataclass(frozen=True)
class Panel:
    figure: Figure
    alt: str
    quick: bool

    def as_file(self, form: str) -> bytes:
        file = io.BytesIO()
        with _styled(), nullcontext() if form == "svg" else symbols.as_maths(self.figure):
            self.figure.savefig(file, format=form, metadata=_NO_METADATA[form])
        return symbols.in_svg(file.getvalue().decode()).encode() if form == "svg" else file.getvalue()

    @cached_property
    def uri(self) -> str:
        if not self.quick:
            return _uri(_compact(self.as_file("svg")), "svg+xml")
        canvas = FigureCanvasAgg(self.figure)
        with _styled(), symbols.as_maths(self.figure):
            canvas.draw()
        picture = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
        return data_uri(picture.quantize(48, Image.Quantize.FASTOCTREE))


class Drawing:
    """A figure of your own in the book's style. Each panel is matplotlib's axes, with words that say what it shows.

    >>> from helpers import plots
    >>> drawing = plots.Drawing().captioned("It rises.")
    >>> with drawing.panel("A rising line", xlabel="Step") as axes:
    ...     _ = axes.plot([0, 1])
    >>> drawing.save("line.svg")
    """

    def __init__(self, *, quick: bool = False, across: int = 2) -> None:
        self.panels: list[Panel] = []
        self.caption = ""
        self.notes = Html("")
        self.across = across
        self._quick = quick  # fixed margins and a bitmap of few colours, for the many frames of a slider

    @contextmanager
    def panel(self, alt: str, height: float = 3.0, /, **labels: object) -> Iterator[Axes]:
        with _styled():
            width = min(4.8, 7.4 / self.across)  # any wider would be illegible on a phone
            figure = Figure((width, height), dpi=130, layout=None if self._quick else "constrained")
            FigureCanvasAgg(figure)
            axes = _fixed_axes(figure) if self._quick else figure.add_subplot()
            yield axes
            axes.set(**labels)
            for axis in (axes.xaxis, axes.yaxis):
                if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
                    _label_plainly(axis)
        self.panels.append(Panel(figure, alt, self._quick))

    def captioned(self, caption: str) -> "Drawing":
        self.caption = caption
        return self

    def noted(self, notes: Html) -> "Drawing":
        """Small print for beneath the caption, such as `plots.about` gives."""
        self.notes = notes
        return self

    def html(self, *controls: Html) -> Html:
        """Controls go above the caption, so that they stay still when its length changes."""
        images = (tag("img", src=panel.uri, alt=panel.alt) for panel in self.panels)
        panels = tag("div", *images, class_=f"panels across-{self.across}")
        return tag("figure", panels, *controls, tag("figcaption", self.caption), self.notes)

    def _repr_html_(self) -> str:
        return self.html()._repr_html_()

    def __repr__(self) -> str:
        return f"<a figure of {len(self.panels)} panel(s); it needs a display that shows HTML, or .save(path)>"

    def as_files(self, stem: str, form: str) -> dict[str, bytes]:
        several = len(self.panels) > 1
        return {f"{stem}{f'-{n}' * several}.{form}": panel.as_file(form) for n, panel in enumerate(self.panels, 1)}

    def save(self, path: str | Path) -> None:
        """As PDF, SVG or PNG, by the name's ending. Several panels go to NAME-1, NAME-2 and so on."""
        path = Path(path)
        if (form := path.suffix[1:].lower()) not in _NO_METADATA:
            raise unknown("kind of figure", form, _NO_METADATA)
        for name, content in self.as_files(path.stem, form).items():
            write_atomically(path.with_name(name), content)
