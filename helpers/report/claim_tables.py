"""A table of the paper as the book shows it: the answer, a plot of effects, and the figures folded beneath."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from helpers.analysis import paper
from helpers.analysis.claims import Claim
from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_value, heading
from helpers.analysis.questions import unfitted
from helpers.analysis.results import BUILD, PAPER, SOURCES, Results
from helpers.measure.cascade import is_masked
from helpers.report import sentences
from helpers.report.forest import effect_figure
from helpers.report.markup import Html, counted, folded, join, note, tag, unbroken
from helpers.report.scale import provenance
from helpers.report.side_by_side import entry, judged, lead_and_folded, scales, side_by_side, verdict_row
from helpers.study.measures.attacks import PGD_ERROR, WORST_ERROR
from helpers.study.measures.errors import DOMAIN, DOMAIN_ERROR
from helpers.study.records import incomplete_runs


def _values(results: Results, claim: Claim, method: str) -> str:
    smoothings = results.smoothings[:1] if claim.cause == "augmentation" else results.smoothings
    found = [results.values(claim.metric, method, level) for level in smoothings if results.has_recipe(method, level)]
    if claim.control and method in claim.compared(results):
        found = list(claim.sides(results, method))
    if results.source == PAPER:  # to the digits that it prints
        return " → ".join(f"{values.iloc[0] * (100 if claim.metric.percent else 1):g}" for values in found)
    return " → ".join(as_value(Interval.of(values), claim.metric.percent) for values in found)


def _masking(results: Results, norm: str, method: str) -> str:
    counts = []
    for level in filter(partial(results.has_recipe, method), results.smoothings):
        worst, pgd = (results.values(each.at(norm=norm), method, level) for each in (WORST_ERROR, PGD_ERROR))
        counts.append("?" if worst.isna().any() else str(sum(map(is_masked, pgd, worst))))
    return f"masking in {' → '.join(counts)} of {counted(len(results.seeds), 'seed')}"


def _figures(claim: Claim, row: str, title: str, results: Results) -> Iterable[Html]:
    """The methods that repeat or stand in for the paper's `row`. A stand-in keeps its own name."""
    for method in claim.methods(results) if claim.is_measured(results) else ():
        if paper.counterpart(method) == row:
            below: list[object] = []
            if method in claim.compared(results):
                below.append(judged(claim.effect(results, method), claim.percent, results))
            if fields := WORST_ERROR.fields_in(claim.metric.name):
                below.append(_masking(results, fields["norm"], method))
            label = results.title + ("" if results.labels[method] == title else f", {results.labels[method]}")
            yield entry(label, unbroken(_values(results, claim, method)), *(tag("div", line) for line in below))


def _full_table(study: Sequence[Results], claim: Claim, sources: Sequence[str]) -> Html:
    headings: dict[str, str] = {}
    for results in study:
        for method in claim.methods(results) if claim.is_measured(results) else ():
            row = paper.counterpart(method)
            headings.setdefault(row, results.labels[method])
    rows = ((title, partial(_figures, claim, row, title)) for row, title in headings.items())
    return side_by_side(study, rows, sources)


def _in_full(study: Sequence[Results], claims: Sequence[Claim], sources: Sequence[str]) -> Iterable[Html]:
    key = "at the least smoothing" if claims[0].cause == "augmentation" else "without → with smoothing"
    if claims[0].metric == DOMAIN_ERROR:
        domains = dict.fromkeys(domain for results in study for domain in results.variants(DOMAIN, "domain"))
        claims = [*claims, *(replace(claims[0], metric=DOMAIN.at(domain=domain)) for domain in domains)]
    yield note(f"Each method: means ± 95 % intervals, {key}. Beneath each is the paired change, with its interval.")
    for claim in claims:
        if any(map(claim.is_measured, study)):
            title = heading(claim.metric.label, claim.metric.percent) + f"; changes in {claim.unit}" * bool(claim.unit)
            yield tag("p", tag("strong", title))
            yield _full_table(study, claim, sources)


def _caveats(results: Results, claim: Claim) -> Iterable[Html]:
    if not claim.compared(results):
        needs = "ERM and another method" if claim.cause == "augmentation" else "smoothing 0 and a value above it"
        yield note(f"This build has no verdict on {results.title}, because a comparison needs {needs}.")
    elif missed := unfitted(results):
        yield note(f"{missed}, so these networks are too weakly trained for a fair test of the paper's claim.")
    if len(gaps := incomplete_runs(results.records)):
        yield note(
            f"Measurements are missing for {counted(len(gaps), 'run')} on {results.title}. "
            f"The first: {gaps.reason.iloc[0] or 'it has not run'}."
        )


def _has_rows(results: Results, claim: Claim) -> bool:
    """A build shows its figures even with nothing to compare them with."""
    return claim.is_measured(results) and bool((claim.methods if results.source == BUILD else claim.compared)(results))


def _on_one(results: Results, claim: Claim, remark: str) -> Html:
    parts = [tag("p", remark)] if remark else []
    if methods := claim.compared(results):
        parts = [sentences.found(claim, results, methods), *parts, effect_figure(claim, results, methods).html()]
    metrics = [claim.metric, claim.control or claim.metric]
    return join([*parts, provenance(results, *metrics), *_caveats(results, claim)])


def show(study: Sequence[Results], name: str, claims: Sequence[Claim]) -> Html:
    """The first claim's answer and figure, for each data set. If the paper has a table of this name, its figures
    stand beside ours."""
    printed = paper.results(name)
    ours = [each for each in study if any(_has_rows(each, claim) for claim in claims)]
    lead = claims[0]
    remarks = itertools.chain([sentences.printed(lead, printed, name)], itertools.repeat(""))
    everything = [*printed, *ours]
    sources = SOURCES if printed else SOURCES[1:]
    in_full = folded(
        f"{name} in full",
        note("Summaries, over the paper's methods:"),
        side_by_side(everything, map(verdict_row, claims), sources),
        *_in_full(everything, claims, sources),
        note(tag("strong", f"{PAPER}. "), paper.scale(name)) if printed else "",
        scales(ours, *(claim.metric for claim in claims)),
    )
    parts = [(each, _on_one(each, lead, next(remarks))) for each in ours if _has_rows(each, lead)]
    return join([lead_and_folded(parts), in_full])
