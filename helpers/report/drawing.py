"""One style for every figure. A figure is several small panels, which sit side by side or stack on a phone."""

import base64
import io
import itertools
import textwrap
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib as mpl
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from helpers.report.markup import Html, tag
from helpers.report.results import family

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"
METHOD_COLOURS = {
    "erm": GREY,
    "augmix": BLUE,
    "pixmix": PINK,
    "randaugment": GREEN,
    "styleaug": ORANGE,
    "randconv": ORANGE,
    "cutout": SKY,
    "ball": RED,
    "fgsm": "#332288",
    "sam": "#882255",
}
_OTHER_COLOURS = ("#999933", "#44aa99", "#aa4499")
_STYLE = {
    **sns.axes_style("ticks"),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon", "text.parse_math"), False),
    **dict.fromkeys(("font.size", "axes.titlesize", "axes.labelsize"), 9.5),
    **dict.fromkeys(("legend.fontsize", "xtick.labelsize", "ytick.labelsize"), 8.5),
    "font.sans-serif": ["DejaVu Sans"],
    "lines.markersize": 4.5,
}


def colour_of(method: str) -> str:
    names = family(method)
    return METHOD_COLOURS.get(names) or _OTHER_COLOURS[zlib.crc32(names.encode()) % len(_OTHER_COLOURS)]


def markers_for(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), itertools.cycle("os^DvPX")))


def wrapped(label: str, width: int = 19) -> str:
    return textwrap.fill(label, width)


def data_uri(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


@dataclass(frozen=True)
class Panel:
    uri: str
    alt: str


class Drawing:
    """Collects panels: `with drawing.panel("what it shows", title=...) as axes: ...`."""

    def __init__(self, *, quick: bool = False, across: int = 2) -> None:
        self.panels: list[Panel] = []
        self.caption = ""
        self._across = across
        self._quick = quick  # fixed margins and fewer colours, for the many frames of a slider

    @contextmanager
    def panel(self, alt: str, height: float = 3.0, /, **labels: object) -> Iterator[Axes]:
        with mpl.rc_context(_STYLE):
            figure = Figure(
                (7.4 / self._across, height),
                dpi=130 if self._quick else 160,
                layout=None if self._quick else "constrained",
            )
            axes = figure.add_axes((0.19, 0.17, 0.78, 0.73)) if self._quick else figure.add_subplot()
            yield axes
            axes.set(**labels)
            canvas = FigureCanvasAgg(figure)
            canvas.draw()
        picture = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
        colours, method = (48, Image.Quantize.FASTOCTREE) if self._quick else (256, Image.Quantize.MAXCOVERAGE)
        picture = picture.quantize(colours, method)
        self.panels.append(Panel(data_uri(picture), alt))

    def captioned(self, caption: str) -> "Drawing":
        self.caption = caption
        return self

    def html(self) -> Html:
        images = (tag("img", src=panel.uri, alt=panel.alt) for panel in self.panels)
        return tag(
            "figure", tag("div", *images, class_=f"panels across-{self._across}"), tag("figcaption", self.caption)
        )
