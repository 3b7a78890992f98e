"""How much of smoothing's gain under PGD is real, and why PGD fails where it does."""

from collections.abc import Iterator

import numpy as np

from helpers.analysis.claims import Claim
from helpers.analysis.effects import Effect
from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_change, number
from helpers.analysis.results import GRID, Results
from helpers.report.drawing import BLUE, GREY, RED, Drawing, legend_below, wrapped
from helpers.report.markup import Html, join, lines, note, table, tag
from helpers.report.scale import provenance
from helpers.report.sentences import mean_over_smoothings
from helpers.report.side_by_side import for_each_dataset
from helpers.study.measures import attacks, twins
from helpers.study.metrics import NORMS, Metric

PGD, WORST, DISTANCE, TEMPERED, TRANSFER = (
    metric.at(norm="linf")
    for metric in (
        attacks.PGD_ERROR,
        attacks.WORST_ERROR,
        attacks.MEDIAN_DISTANCE,
        twins.TEMPERED_ERROR,
        twins.TRANSFER_ERROR,
    )
)
_LINES = {
    "pgd": ("Smoothed, to where PGD ended", RED, "-"),
    "nearest": ("Smoothed, through the nearest error", BLUE, "-"),
    "twin": ("Hard labels, to where PGD ended", GREY, "--"),
}


def _paired_method(results: Results) -> str | None:
    """ERM, or else the first method that was run with and without smoothing."""
    methods = Claim("smoothing", PGD).compared(results)
    return "erm" if "erm" in methods else next(iter(methods), None)


def shares(results: Results, method: str, by_pgd: Metric = PGD, at_worst: Metric = WORST) -> dict[str, Effect]:
    """Smoothing's change in PGD's error, and its two parts: the change in the worst case, and in what PGD misses."""
    pgd, smoothed_pgd = Claim("smoothing", by_pgd).sides(results, method)
    worst, smoothed_worst = Claim("smoothing", at_worst).sides(results, method)
    return {
        "all": Effect.between(pgd, smoothed_pgd, by_pgd),
        "masking": Effect.between(pgd - worst, smoothed_pgd - smoothed_worst, by_pgd),
        "real": Effect.between(worst, smoothed_worst, at_worst),
    }


def _by_radius(results: Results, method: str) -> Html:
    """The tables' radius saturates the worst case, so the other norm and the smaller radii say more of what is real."""
    rows = []
    for norm, symbol in NORMS.items():
        pgd, worst = (attacks.AT_RADIUS[field].at(norm=norm) for field in ("pgd_error", "worst_error"))
        for radius in sorted(results.variants(pgd, "radius"), key=float):
            parts = shares(results, method, pgd.at(radius=radius), worst.at(radius=radius)).values()
            cells = (lines(*as_change(part, True).split(" ", 1), "untestable" * bool(part.obstacle)) for part in parts)
            rows.append([f"{symbol}, {float(radius):.2g}", *cells])
    caption = note("The change that smoothing makes under each attack, in points, with 95 % intervals.")
    return join([table(["Norm, radius", "PGD", "Masking", "Worst case"], rows), caption] if len(rows) > 1 else [])


def _errors(results: Results, method: str) -> Iterator[tuple[str, str, Interval]]:
    rows = [
        ("Hard labels, PGD", GREY, PGD, 0),
        ("Hard labels at the same confidence, PGD", GREY, TEMPERED, 1),
        ("Hard labels, worst case", GREY, WORST, 0),
        ("Smoothed, PGD", RED, PGD, 1),
        ("Smoothed, the twin's PGD images", RED, TRANSFER, 1),
        ("Smoothed, worst case", RED, WORST, 1),
    ]
    for label, colour, metric, side in rows:
        if results.has(metric):
            yield label, colour, Interval.of(Claim("smoothing", metric).sides(results, method)[side])


def _summary(results: Results, method: str) -> Html:
    effects = shares(results, method)
    if obstacle := effects["all"].obstacle:
        return tag("p", f"For {results.labels[method]}, the change under PGD cannot be tested: {obstacle}.")
    parts = {name: f"{as_change(effect, True)} points" for name, effect in effects.items()}
    text = [
        f"For {results.labels[method]}, smoothing{mean_over_smoothings(results)} ",
        f"changes PGD's error by {parts['all']}. Of that, ",
        tag("strong", f"{parts['masking']} is masking"),
        f". What remains in the worst case, {parts['real']}, cannot be tested: {effects['real'].obstacle}."
        if effects["real"].obstacle
        else f", and {parts['real']} remains in the worst case.",
    ]
    if results.has(TRANSFER):
        own, twins_images = (Claim("smoothing", each).sides(results, method)[1].mean() for each in (PGD, TRANSFER))
        lesson = "more often, so its gradients mislead" if twins_images > own else "no more often, which shows nothing"
        text.append(f" Against its own PGD images, the twin's fool the smoothed network {lesson}.")
    if results.has(DISTANCE):
        effect = Claim("smoothing", DISTANCE, raises=True).effect(results, method)
        change = (
            f"changes by {as_change(effect, True)} %" if not effect.obstacle else f"is untestable: {effect.obstacle}"
        )
        text.append(f" The median distance to the boundary {change}.")
    return tag("p", *text)


@for_each_dataset
def real_or_masked(results: Results) -> Html | None:
    if not results.has(WORST) or not (method := _paired_method(results)):
        return None
    rows = list(_errors(results, method))
    drawing = Drawing(across=1)
    with drawing.panel("Error under each attack", 1 + 0.4 * len(rows), xlabel="Error under attack (%)") as axes:
        for place, (_, colour, error) in enumerate(rows):
            axes.barh(place, 100 * error.mean, color=colour, height=0.6)
            axes.plot(np.clip([100 * error.low, 100 * error.high], 0, 100), [place] * 2, color="black", linewidth=1)
            axes.text(2, place, number(error.mean, True), va="center", bbox={"color": "white", "pad": 1}, size=8)
        axes.set_yticks(range(len(rows)), [wrapped(label, 20) for label, *_ in rows])
        axes.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5))
    caption = (
        "A real gain shortens the bar of the smoothed worst case. Masking shortens that of its PGD instead. "
        "Lines are 95 % intervals over seeds."
    )
    source = provenance(results, PGD, WORST, TEMPERED, TRANSFER, DISTANCE, *attacks.AT_RADIUS.values())
    return join([_summary(results, method), drawing.captioned(caption).html(), _by_radius(results, method), source])


@for_each_dataset
def where_pgd_fails(results: Results) -> Html | None:
    if not results.has(twins.MISSED):
        return None
    if (rows := results.of_first_run(twins.MARGIN)).empty:
        return note("On these smoothed networks, PGD missed no error that the search for the distance found.")
    drawing = Drawing()
    for index, (_, image) in enumerate(rows.astype({"point": int}).groupby("image", sort=False), 1):
        labels = {"title": f"Image {index}", "xlabel": "Share of the radius", "ylabel": "Margin"}
        with drawing.panel(f"The margin along three lines from image {index}", 3.1, **labels) as axes:
            axes.axhline(0, color="black", linewidth=0.8)
            keys = {}
            for line, (label, colour, dashes) in _LINES.items():
                margins = image[image.line == line].sort_values("point").value
                (keys[label],) = axes.plot(np.linspace(0, 1, len(margins)), margins, dashes, color=colour)
            legend_below(axes, keys, handlelength=1.4, labelspacing=0.2)
    missed = twins.MISSED.select(results.records).merge(rows[GRID].head(1)).iloc[0]
    caption = (
        f"One smoothed {missed.method} network. On {number(missed.value, True)} % of its {missed.samples} test images, "
        "PGD missed an error that lies inside its ball, and these are the first of them. Below the black line, the "
        "network is wrong."
    )
    return join([drawing.captioned(caption).html(), provenance(results, twins.MISSED, twins.MARGIN)])


def _against_smoothing(drawing: Drawing, results: Results, method: str, curves: dict[Metric, str], ylabel: str) -> None:
    with drawing.panel(f"{ylabel} against the smoothing", xlabel="Smoothing ε", ylabel=ylabel) as axes:
        for metric, colour in curves.items():
            found = [Interval.of(results.values(metric, method, level)) for level in results.smoothings]
            mean, half = (100 if metric.percent else 255) * np.array([(each.mean, each.half) for each in found]).T
            axes.errorbar(results.smoothings, mean, half, marker="o", color=colour, label=metric.label)
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, 0), min(top, 101) if metric.percent else top)
        if len(curves) > 1:
            axes.legend()


@for_each_dataset
def by_smoothing(results: Results) -> Html | None:
    if len(results.smoothings) < 3 or not results.has(WORST) or not (method := _paired_method(results)):
        return None
    drawing = Drawing()
    _against_smoothing(drawing, results, method, {PGD: RED, WORST: GREY}, "Error (%)")
    if results.has(DISTANCE):
        _against_smoothing(drawing, results, method, {DISTANCE: BLUE}, "Median L∞ distance (levels of 255)")
    caption = f"{results.labels[method]}, with 95 % intervals. The gap between the two errors is what PGD misses."
    return join([drawing.captioned(caption).html(), provenance(results, PGD, WORST, DISTANCE)])
