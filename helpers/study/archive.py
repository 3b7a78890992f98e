"""What is already known: the recorded study, and every run in the store."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from torch import Tensor, nn

from helpers import data, models
from helpers.augment import methods
from helpers.common import callables, plugins
from helpers.common.checks import InputError, unknown
from helpers.common.draws import seeding_torch
from helpers.common.plugins import Plugin
from helpers.data import catalogue, loading
from helpers.study import csv_file, records
from helpers.study.settings import as_list
from helpers.study.store import Store

RECORDED = {name: Path(__file__).with_name(f"{name}.csv.gz") for name in ("recorded", "curvature")}  # by their profiles


@functools.cache
def _recorded() -> pd.DataFrame:
    return csv_file.read(list(RECORDED.values()))


def recorded() -> pd.DataFrame:
    """The records of the studies that come with the book. The protocol page says what each `dataset` in them is.

    >>> from helpers import study
    >>> study.recorded().query("dataset == 'cifar10-subset'").augmentation.nunique()
    10
    """
    return _recorded().copy()


def read(files: str | Path | Sequence[str | Path]) -> pd.DataFrame:
    """The records in one CSV file or several, checked, and as spreadsheets save them too.

    >>> from helpers import study
    >>> found = study.run("smoke", augmentations="erm", label_smoothing=0, seeds=1, measures="clean", csv="mine.csv")
    >>> study.read("mine.csv").equals(found)
    True
    """
    return csv_file.read([files] if isinstance(files, str | Path) and os.path.isfile(files) else as_list(files))  # noqa: PTH113


def _published_names() -> dict[str, str]:
    """By their digests, the named data sets that are on this machine."""
    found = {}
    for name in filter(loading.is_at_hand, catalogue.DATASETS):
        with suppress(InputError):
            found[data.load(name).digest] = name
    return found


def _settings_in(description: dict) -> dict[str, object]:
    return {"augmented_share": 0.5} | {name: description[name] for name in records.SETTINGS if name in description}


def _names_in(description: dict, data_name: str | None) -> dict[str, object]:
    """For a run of release 0.1.0, which stored content and no names. What only a digest identifies goes by that."""
    terms = [identity.partition(" ")[0] for identity in description["augmentation"]]
    terms += [f"{name}@{value!r}" if name != "jsd" else name for name, value in description["objectives"]]
    method = methods.recorded("+".join(terms))
    return {
        "dataset": data_name or f"data {description['data']}",
        "augmentation": method.name,
        "method": " + ".join(term.label or term.name for term in method.terms),
        **{name: description.get(name) for name in ("label_smoothing", "seed", "held_out")},
    }


def stored() -> pd.DataFrame:
    """Every record in the store, whichever settings or release made it. `run` and `measurement` tell them apart.

    >>> from helpers import study
    >>> {"run", "metric", "value"} <= set(study.stored())
    True
    """
    store = Store()
    names = {key: store.names(key) for key in store.runs()}
    data_names = {own["data"]: own["columns"]["dataset"] for own in names.values() if own}
    published = functools.cache(_published_names)

    def columns(key: str) -> dict[str, object]:
        """Older releases named less, or nothing. The description beside the weights has the rest."""
        named = (names[key] or {}).get("columns", {})
        if "weight_decay" in named:
            return named
        if weights := store.tensors(key, "weights"):
            run = weights[1]["run"]
            named = named or _names_in(run, data_names.get(run["data"]) or published().get(run["data"]))
            return _settings_in(run) | named
        if (known := _recorded()[_recorded().run == key]).size:
            return known.iloc[0][[*records.CELL, "method", *records.SETTINGS]].to_dict()
        return named or {"dataset": "unknown", "augmentation": "unknown", "method": "unknown"}

    rows = []
    for key in names:
        own = [row for name in store.measurements(key) for row in records.rows_of(name, store.result(key, name))]
        if not own and (store.has(key, "weights") or store.has(key, "checkpoint")):
            own = records.rows_of(records.CURVE, None)
        shared = columns(key) | {"run": key}
        rows += [shared | row for row in own]
    return records.table(rows)


def _users_code(key: str, identity: str, file: str | None) -> Plugin:
    """The code that a run was trained with: where it was then, or in the working folder."""
    if identity in callables.PACKED:
        return Plugin("the model", identity, pickled=callables.PACKED[identity])
    content, _, function = identity.partition(":")
    for path in filter(Path.is_file, (Path(file or ""), *Path().glob("*.py"))):
        if content == (own := plugins.file_digest(path)):  # older runs are known by the file alone, whatever it imports
            return Plugin(f"{path}:{function}", identity, path.absolute())
        if content.startswith(own) and (plugin := plugins.find(f"{path}:{function}")).identity == identity:
            return plugin
    raise InputError(
        f"Run {key} trained a model of your own, whose code has moved or changed. "
        "Pass it as load_model(key, model=function) or model='file.py:function'."
    )


def _sizes(names: dict | None, weights: dict[str, Tensor]) -> Iterator[tuple[int, int]]:
    """Its channels and classes. Release 0.1.0 stored neither, so these are what its weights allow."""
    if names:
        yield names["channels"], names["classes"]
        return
    for classes in sorted({len(tensor) for tensor in weights.values() if tensor.ndim}):
        yield from ((channels, classes) for channels in (3, 1))


def load_model(run_key: str, model: str | Callable | None = None) -> nn.Module:
    """A run's trained network, on the CPU and in eval mode. It takes pixels in [0, 1] and returns logits.

    `model` is needed only if the run trained your own, and that cannot be found as it was.

    >>> from helpers import study
    >>> found = study.run("smoke", augmentations="erm", label_smoothing=0, seeds=1, measures="clean")
    >>> study.load_model(found.run[0]).training
    False
    """
    store = Store()
    if run_key not in store.runs() and run_key not in set(_recorded().run):
        raise unknown(f"run in {store.folder}:", run_key, store.runs())
    if (saved := store.tensors(run_key, "weights")) is None:
        raise InputError(f"The store has no weights of run {run_key}: it is unfinished, or was trained elsewhere.")
    weights, info = saved
    names = store.names(run_key)
    code = plugins.find(model) if model else info["run"]["model"]
    if isinstance(code, str) and ":" in code:
        code = _users_code(run_key, code, (names or {}).get("model_file"))
    for channels, classes in _sizes(names, weights):
        with seeding_torch("loading"):
            network = models.build(code, channels, classes, pretrained=False)
        with suppress(RuntimeError):
            network.load_state_dict(weights)
            return network.eval()
    raise InputError(f"The weights of run {run_key} do not fit that model.")
