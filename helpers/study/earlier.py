"""What files of records already hold of each run. It stays out of the store, since anyone may have edited it."""

import math
from dataclasses import dataclass, field

import pandas as pd

from helpers.study.records import CURVE, PROVENANCE, READING
from helpers.study.runs import Run
from helpers.study.store import Store

Measurements = dict[str, list[dict]]  # the rows of each, by its key


@dataclass
class Training:
    """One file's rows of a run, under one data set's name. On another processor the same run gives another network."""

    dataset: str
    measurements: Measurements = field(default_factory=dict)

    def has_curve(self, curve: list[dict] | None) -> bool:
        """The losses tell networks apart, though a spreadsheet may round them. Older records have none."""
        ours = {row["metric"]: row["value"] for row in self.measurements.get(CURVE, ())}
        pairs = ((ours[row["metric"]], row["value"]) for row in curve or () if row["metric"] in ours)
        return all(math.isclose(*pair, rel_tol=1e-2) for pair in pairs)


Earlier = dict[str, list[Training]]  # by the run's key, with the preferred first


def trainings(records: pd.DataFrame, others: Earlier | None = None) -> Earlier:
    """The whole measurements in these records, and after them the others."""
    ours = records[(records.status == "ok") & records.measurement_rows.notna()]
    place = ["run", "dataset", "measurement"]
    ours = ours.drop_duplicates([*place, "metric"])  # a user's row, begun as a copy, comes after ours
    grouped: dict[tuple, list[dict]] = {}
    for row in ours[[*place, "measurement_rows", "status", *READING, *PROVENANCE]].to_dict("records"):
        grouped.setdefault((row["run"], row.pop("dataset"), row["measurement"]), []).append(row)
    found: dict[str, dict[str, Training]] = {run: {} for run in others or {}}
    for (run, dataset, measurement), rows in grouped.items():
        if len(rows) >= (count := rows[0]["measurement_rows"]):
            found.setdefault(run, {}).setdefault(dataset, Training(dataset)).measurements[measurement] = rows[:count]
    return {run: [*own.values(), *(others or {}).get(run, ())] for run, own in found.items()}


def carried(run: Run, store: Store, earlier: Earlier) -> Measurements:
    """Those of one network: the store's if it has one, and otherwise that of the run's own data set."""
    held = sorted(earlier.get(run.key, ()), key=lambda each: each.dataset != run.data.name)
    if not held:
        return {}
    curve = store.rows(run.key, CURVE) or held[0].measurements.get(CURVE)
    return {key: rows for each in reversed(held) if each.has_curve(curve) for key, rows in each.measurements.items()}
