"""The loss around the trained weights, and what rescaling them does to flatness."""

import math
from collections.abc import Sequence
from dataclasses import replace

from helpers.analysis.claims import without_additions
from helpers.analysis.numbers import number
from helpers.analysis.results import Results
from helpers.report.drawing import Drawing
from helpers.report.maps import draw_surfaces
from helpers.report.markup import Html, join, note, table, unbroken
from helpers.report.scale import provenance
from helpers.report.sentences import left_out
from helpers.report.side_by_side import for_each_dataset, lead_and_folded
from helpers.study.measures.flatness import FLATNESS, LOGIT_CHANGE, RESCALED, SURFACE


def _drawn(results: Results) -> Results:
    methods = without_additions(list(results.labels))
    return replace(results, records=results.records[results.records.augmentation.isin(methods)])


def surfaces(results: Sequence[Results]) -> Html:
    """All data sets share one colour scale."""
    pictured = [each for each in results if each.variants(SURFACE, "plane")]
    parts = []
    for each in pictured:
        drawing = Drawing().captioned(
            "Figure 3. The first seed's weights are at each centre, and darker is a smaller rise in the loss. "
            f"Every tile is on the same logarithmic scale. {left_out(each)}"
        )
        draw_surfaces(drawing, _drawn(each).records)
        parts.append((each, join([drawing.html(), provenance(each, SURFACE)])))
    return lead_and_folded(parts)


@for_each_dataset
def rescaling(results: Results) -> Html | None:
    if (changes := results.of_first_run(LOGIT_CHANGE)).empty:
        return None
    change = changes.iloc[0]
    run = replace(results, records=results.records[results.records.run == change.run])
    own = run.records.set_index("metric").value
    body = []
    for metric in FLATNESS:
        before, after = (own.get(each.name, math.nan) for each in (metric, RESCALED.at(name=metric.name)))
        body.append([metric.label, number(before), number(after), unbroken(f"× {after / before:.2f}")])
    caption = f"{change.method}, rescaled {change.note}. No logit moves by more than {change.value:.1e}."
    header = ["Measure", "As trained", "Rescaled", "Ratio"]
    return join([table(header, body), note(caption), provenance(run, *FLATNESS, RESCALED)])
