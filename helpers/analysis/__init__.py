"""From records to effects, intervals and verdicts. It draws nothing."""

from helpers.analysis.comparison import compare, compare_each
from helpers.analysis.paper_claims import verdicts
from helpers.analysis.runs import values
from helpers.analysis.tables import table

__all__ = ["compare", "compare_each", "table", "values", "verdicts"]
