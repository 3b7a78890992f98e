"""From records to effects, intervals and verdicts. It draws nothing."""

from helpers.analysis.claims import verdicts
from helpers.analysis.comparison import compare, compare_each
from helpers.analysis.correlation import correlate
from helpers.analysis.paper import paper_records
from helpers.analysis.runs import together, values
from helpers.analysis.tables import table

__all__ = ["compare", "compare_each", "correlate", "paper_records", "table", "together", "values", "verdicts"]
