"""A table of the paper as the book shows it: a plot of effects, the verdicts, and the figures folded beneath."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from helpers.measure.cascade import is_masked
from helpers.report import paper
from helpers.report.columns import ABSENT, entry, judged, of_source, scales, side_by_side, verdict_row
from helpers.report.drawing import Drawing
from helpers.report.forest import draw_absent, draw_forest, points_of
from helpers.report.intervals import Interval
from helpers.report.markup import Html, counted, folded, join, note, tag, unbroken
from helpers.report.results import BUILD, MEAN_OVER_DOMAINS, PAPER, SOURCES, Results
from helpers.report.verdicts import TABLES, Claim, without_additions


def _plot(study: Sequence[Results], claim: Claim, name: str, sources: Sequence[str]) -> Html:
    drawing, chosen = Drawing(across=len(sources)), without_additions if PAPER in sources else list
    titles = [results.title for results in study]
    for source in sources:
        own = [results for results in of_source(study, source) if results.has(claim.metric)]
        points = [p for each in own for p in points_of(claim, each, chosen(claim.compared(each)), each.title)]
        if points:
            draw_forest(drawing, points, source, claim.axis, 100 if claim.percent else 1, titles)
        else:
            draw_absent(drawing, source, "nothing to compare" if own else ABSENT[source])
    baseline = "ERM" if claim.cause == "augmentation" else "the same method with hard labels"
    return drawing.captioned(
        f"{name}: the change in {claim.quantity} against {baseline}. Points left of the line support the claim, "
        "and bars are 95 % intervals over seeds. Each panel has its own axis."
    ).html()


def _values(results: Results, claim: Claim, method: str) -> str:
    smoothings = results.smoothings[:1] if claim.cause == "augmentation" else results.smoothings
    found = [results.values(claim.metric, method, level) for level in smoothings if results.has_cell(method, level)]
    if results.source == PAPER:  # to the digits that it prints
        return " → ".join(f"{values.iloc[0] * (100 if claim.percent else 1):g}" for values in found)
    return " → ".join(Interval.of(values).as_value(claim.percent) for values in found)


def _masking(results: Results, claim: Claim, method: str) -> str:
    counts = []
    for level in filter(partial(results.has_cell, method), results.smoothings):
        worst, pgd = (results.values(claim.metric.replace("worst", kind), method, level) for kind in ("worst", "pgd"))
        counts.append("?" if worst.isna().any() else str(sum(map(is_masked, pgd, worst))))
    return f"masking in {' → '.join(counts)} of {counted(len(results.seeds), 'seed')}"


def _figures(claim: Claim, row: str, heading: str, results: Results) -> Iterable[Html]:
    """The methods that repeat or stand in for the paper's `row`. A stand-in keeps its own name."""
    for method in claim.methods(results) if results.has(claim.metric) else ():
        if paper.counterpart(method) == row:
            below: list[object] = []
            if method in claim.compared(results):
                below.append(judged(claim.effect(results, method), claim.percent, results))
            if "worst" in claim.metric:
                below.append(_masking(results, claim, method))
            label = results.title + ("" if results.labels[method] == heading else f", {results.labels[method]}")
            yield entry(label, unbroken(_values(results, claim, method)), *(tag("div", line) for line in below))


def _full_table(study: Sequence[Results], claim: Claim, sources: Sequence[str]) -> Html:
    headings: dict[str, str] = {}
    for results in study:
        for method in claim.methods(results) if results.has(claim.metric) else ():
            row = paper.counterpart(method)
            headings.setdefault(row, results.labels[method])
    rows = ((heading, partial(_figures, claim, row, heading)) for row, heading in headings.items())
    return side_by_side(study, rows, sources)


def _in_full(study: Sequence[Results], name: str, sources: Sequence[str]) -> Html:
    claims = [claim for claim in TABLES[name] if any(results.has(claim.metric) for results in study)]
    if TABLES[name][0].metric == MEAN_OVER_DOMAINS:
        domains = dict.fromkeys(domain for results in study for domain in results.under(MEAN_OVER_DOMAINS))
        claims += [replace(claims[0], metric=f"{MEAN_OVER_DOMAINS}/{d}", quantity=f"error on {d}") for d in domains]
    key = "at the least smoothing" if TABLES[name][0].cause == "augmentation" else "without → with smoothing"
    return folded(
        f"{name} in full",
        note(f"Means ± 95 % intervals, {key}. Beneath each is the paired change, with its interval."),
        *(join([tag("p", tag("strong", claim.heading)), _full_table(study, claim, sources)]) for claim in claims),
    )


def _caveats(results: Results, claim: Claim) -> Iterable[Html]:
    if results.source == BUILD and not claim.compared(results):
        needs = "ERM and another method" if claim.cause == "augmentation" else "smoothing 0 and a value above it"
        yield note(f"This build has no verdict on {results.title}, because a comparison needs {needs}.")
    if len(holes := results.records[results.records.status != "ok"].drop_duplicates("run")):
        yield note(
            f"Measurements are missing for {counted(len(holes), 'run')} on {results.title}. "
            f"The first: {holes.reason.iloc[0] or 'it has not run'}."
        )


def _has_rows(results: Results, claim: Claim) -> bool:
    """A build shows its figures even with nothing to compare them with."""
    return results.has(claim.metric) and bool((claim.methods if results.source == BUILD else claim.compared)(results))


def show(study: Sequence[Results], name: str) -> Html:
    """The table `name` of verdicts.TABLES."""
    printed, claims = paper.results(name), TABLES[name]
    ours = [each for each in study if any(_has_rows(each, claim) for claim in claims)]
    everything, sources = [*printed, *ours], SOURCES if printed else SOURCES[1:]
    return join(
        [
            _plot(everything, claims[0], name, sources),
            side_by_side(everything, map(verdict_row, claims), sources),
            note(tag("strong", f"{PAPER}. "), paper.scale(name)) if printed else "",
            scales(ours, claims[0].metric),
            *(caveat for results in ours for caveat in _caveats(results, claims[0])),
            _in_full(everything, name, sources),
        ]
    )
