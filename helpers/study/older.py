"""All that is known of what older releases stored. Their runs always open, though some are never reused."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from torch import Tensor

from helpers import data
from helpers.augment import methods
from helpers.common.checks import InputError
from helpers.data import catalogue, loading
from helpers.study.earlier import Earlier
from helpers.study.plan import Task
from helpers.study.records import CURVE, SETTINGS
from helpers.study.runs import Run
from helpers.study.store import Store


def _data_names(store: Store, wanted: set[str]) -> dict[str, str]:
    """By their digests. What no other run names may be a published data set that is on this machine."""
    found = {own["data"]: own["columns"]["dataset"] for own in map(store.names, store.runs()) if own}
    for name in filter(loading.is_at_hand, catalogue.DATASETS):
        with suppress(InputError):
            if wanted - found.keys():
                found.setdefault(data.load(name).digest, name)
    return found


def run_columns(store: Store) -> dict[str, dict]:
    """For each stored run. Release 0.2.0 named few settings, and 0.1.0 nothing, but the weights' description has them.
    What only a digest identifies goes by that."""
    named = {key: (store.names(key) or {}).get("columns", {}) for key in store.runs()}
    partial = (key for key in named if "weight_decay" not in named[key])
    described = {key: saved[1]["run"] for key in partial if (saved := store.tensors(key, "weights"))}
    data_names = _data_names(store, {run["data"] for key, run in described.items() if not named[key]})
    for key, run in described.items():
        terms = [identity.partition(" ")[0] for identity in run["augmentation"]]
        terms += [f"{name}@{value!r}" if name != "jsd" else name for name, value in run["objectives"]]
        method = methods.recorded("+".join(terms))
        named[key] = {
            "dataset": data_names.get(run["data"], f"data {run['data']}"),
            "augmentation": method.name,
            "method": " + ".join(term.label or term.name for term in method.terms),
            "augmented_share": 0.5,
            **{name: run[name] for name in ("label_smoothing", "seed", "held_out", *SETTINGS) if name in run},
            **named[key],
        }
    return {key: {"dataset": "unknown", "augmentation": "unknown"} | named[key] | {"run": key} for key in named}


def possible_sizes(weights: dict[str, Tensor]) -> Iterator[tuple[int, int]]:
    """Release 0.1.0 stored no numbers of channels and classes, so these are what its weights allow."""
    for classes in sorted({len(tensor) for tensor in weights.values() if tensor.ndim}):
        yield from ((channels, classes) for channels in (3, 1))


def _is_suspect(rows: list[dict] | None) -> bool:
    return any((row["version"], row["precision"]) == ("0.2.0", "bfloat16") for row in rows or ())


def is_suspect_checkpoint(run: Run, info: dict, bfloat16: bool) -> bool:
    """Checkpoints have had a version since 0.3.0."""
    return "version" not in info and bfloat16 and not run.label_smoothing


def without_suspects(tasks: Sequence[Task], store: Store, earlier: Earlier) -> list[Task]:
    """Release 0.2.0 ruined a hard-label network in bfloat16 if a measure of its smoothed twin asked for it first.
    Nothing tells such a run from a sound one, so each that it could be is trained again, under a key of its own."""
    suspects = {run for run in earlier for each in earlier[run] if any(map(_is_suspect, each.measurements.values()))}
    known = {*earlier, *store.runs()}

    def sound(run: Run) -> Run:
        if run.label_smoothing:
            return run
        again = replace(run, is_second_try=True)
        return again if run.key in suspects or again.key in known or _is_suspect(store.rows(run.key, CURVE)) else run

    return [replace(task, run=sound(task.run), twin=sound(task.twin)) for task in tasks]
