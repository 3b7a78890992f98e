"""The paper, the recorded study and this build, side by side."""

import math
from collections.abc import Callable, Iterable, Sequence

from helpers.analysis.claims import Claim
from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_change
from helpers.analysis.results import BUILD, PAPER, RECORDED, SOURCES, Results
from helpers.report.markup import Html, badge, folded, join, lines, note, tag, unbroken
from helpers.report.scale import scale
from helpers.study.metrics import Metric

ABSENT = {PAPER: "not reported", RECORDED: "not run", BUILD: "not measured"}
Entries = Callable[[Results], Iterable[Html]]  # what one data set puts in a row


def of_source(study: Sequence[Results], source: str) -> list[Results]:
    return [results for results in study if results.source == source]


def entry(label: str, *content: object) -> Html:
    return tag("div", tag("span", f"{label}: ", class_="label"), *content, class_="entry")


def judged(effect: Interval, percent: bool, results: Results) -> Html:
    """A change with its verdict. The paper's single figures get none."""
    change = unbroken(as_change(effect, percent))
    if results.source == PAPER:
        return change
    return lines(join([badge(effect.verdict), " ", change]), effect.obstacle)


def _cells(study: Sequence[Results], entries: Entries, sources: Sequence[str]) -> Iterable[Html]:
    found = {
        source: {results.title: own for results in of_source(study, source) if (own := list(entries(results)))}
        for source in SOURCES
    }
    for source in sources:
        parts = [part for own in found[source].values() for part in own]
        if source == RECORDED and (lacking := [title for title in found[PAPER] if title not in found[source]]):
            parts.append(entry(", ".join(lacking), ABSENT[source]))
        yield tag("td", join(parts) if parts else ABSENT[source], data_source=source)


def side_by_side(
    study: Sequence[Results], rows: Iterable[tuple[object, Entries]], sources: Sequence[str] = SOURCES
) -> Html:
    """A column for each source. Each row has its heading above it, and an entry for each data set."""
    head = tag("thead", tag("tr", *(tag("th", source, scope="col") for source in sources)))
    groups = (
        tag(
            "tbody",
            tag("tr", tag("th", heading, colspan=len(sources), scope="rowgroup")),
            tag("tr", *_cells(study, entries, sources)),
        )
        for heading, entries in rows
    )
    return tag("div", tag("table", head, *groups, class_="sources"), class_="scrolls", tabindex=0)


def verdict_row(claim: Claim, heading: object = None) -> tuple[Html, Entries]:
    def entries(results: Results) -> Iterable[Html]:
        effect = claim.overall(results)
        if effect and not (results.source == PAPER and math.isnan(effect.mean)):  # its gaps are not failed runs
            yield entry(claim.scope(results), judged(effect, claim.percent, results))

    unit = tag("span", f" ({claim.unit})", class_="label") if claim.unit else ""
    return join([heading or claim.statement, unit]), entries


def scales(study: Sequence[Results], *metrics: Metric) -> Html:
    return join(note(tag("strong", f"{results.source}. "), scale(results, *metrics)) for results in study)


def lead_and_folded(parts: Sequence[tuple[Results, Html]]) -> Html:
    """The first data set is shown, and the others are a click away."""
    if not parts:
        return note("Not measured.")
    (first, lead), *rest = parts
    others = (folded(f"{results.source}: {results.title}", part) for results, part in rest)
    return join([tag("section", note(tag("strong", f"{first.source}: {first.title}")), lead), *others])


def for_each_dataset(view: Callable[[Results], Html | None]) -> Callable[[Sequence[Results]], Html]:
    """Makes a view of one data set into a view of them all."""

    def views(results: Sequence[Results]) -> Html:
        return lead_and_folded([(each, part) for each in results if (part := view(each))])

    views.__doc__ = view.__doc__
    return views
