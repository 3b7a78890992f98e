"""Sliders in two forms from one drawing function: widgets for Jupyter, and precomputed frames for a static page."""

import functools
import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass

import ipywidgets
import numpy as np

from helpers.plots.drawing import Drawing
from helpers.plots.markup import Html, join, tag

_SCRIPT = """(() => {
  const root = document.currentScript.parentElement, {stops, frames, pictures} = %s;
  const inputs = [...root.querySelectorAll("input")];
  const show = () => {
    const [caption, ...shown] = frames[inputs.map(input => input.value).join()];
    root.querySelectorAll("img").forEach((image, i) => image.src = pictures[shown[i]]);
    root.querySelector("figcaption").innerHTML = caption;
    inputs.forEach((input, i) => input.nextSibling.value = input.ariaValueText = stops[i][input.value]);
  };
  root.addEventListener("input", show);
  show();
})()"""


@dataclass(frozen=True)
class Slider:
    label: str
    stops: tuple[float, ...]
    start: float

    @classmethod
    def over(cls, label: str, low: float, high: float, count: int, start: float) -> "Slider":
        """Even stops, with `start` in place of the nearest inner one, or beyond the ends."""
        stops = np.linspace(low, high, count).round(2).tolist()
        if low < start < high and count > 2:
            stops.remove(min(stops[1:-1], key=lambda stop: abs(stop - start)))
        return cls(label, tuple(sorted({*stops, start})), start)

    def html(self) -> Html:
        position = self.stops.index(self.start)
        limits = {"min": 0, "max": len(self.stops) - 1}
        # With autocomplete, Back would restore the thumb after the script has drawn the first frame.
        control = tag("input", type="range", **limits, value=position, autocomplete="off", aria_label=self.label)
        return tag("label", tag("span", self.label), control, tag("output", f"{self.start:g}"))


class Demo:
    def __init__(self, draw: Callable[..., Drawing], *sliders: Slider) -> None:
        self.draw = functools.lru_cache(maxsize=1)(draw)  # both forms begin with the same frame
        self.sliders = sliders

    def widget(self) -> ipywidgets.VBox:
        controls = [
            ipywidgets.SelectionSlider(
                options=[(f"{stop:g}", stop) for stop in slider.stops],
                value=slider.start,
                description=join([slider.label]).source,
                description_allow_html=True,
                style={"description_width": "initial"},
            )
            for slider in self.sliders
        ]
        view = ipywidgets.HTML()

        def redraw(_: object = None) -> None:
            view.value = self.draw(*(control.value for control in controls)).html()._repr_html_()

        for control in controls:
            control.observe(redraw, "value")
        redraw()
        return ipywidgets.VBox([*controls, view])

    def html(self) -> Html:
        controls = tag("div", *(slider.html() for slider in self.sliders), class_="controls")
        first = self.draw(*(slider.start for slider in self.sliders)).html(controls)
        frames = {}
        pictures: dict[str, int] = {}  # each once, however many frames show it
        for stops in itertools.product(*(enumerate(slider.stops) for slider in self.sliders)):
            drawing = self.draw(*(value for _, value in stops))
            caption = join([drawing.caption]).source
            shown = (pictures.setdefault(panel.uri, len(pictures)) for panel in drawing.panels)
            frames[",".join(str(index) for index, _ in stops)] = [caption, *shown]
        labels = [[f"{stop:g}" for stop in slider.stops] for slider in self.sliders]
        data = json.dumps({"stops": labels, "frames": frames, "pictures": list(pictures)})
        return tag("div", first, tag("script", Html(_SCRIPT % data.replace("<", r"\u003c"))), class_="demo")

    def _repr_mimebundle_(self, **options: object) -> dict:
        return {**self.widget()._repr_mimebundle_(**options), "text/html": self.html()._repr_html_()}
