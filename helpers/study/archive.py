"""What is already known: the recorded studies, and every run in the store."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from torch import nn

from helpers import models
from helpers.common import callables, plugins
from helpers.common.checks import InputError, unknown
from helpers.common.draws import seeding_torch
from helpers.common.plugins import Plugin
from helpers.study import csv_file, older, records
from helpers.study.plan import known_rows
from helpers.study.settings import as_list
from helpers.study.store import Store

RECORDED = {name: Path(__file__).with_name(f"{name}.csv.gz") for name in ("recorded", "curvature")}  # by their profiles


@functools.cache
def _recorded() -> pd.DataFrame:
    """These files are as a study wrote them, so they skip the checks of `read`, which a test applies."""
    kinds = records.DTYPES | {"value": object, "standard_error": object}  # pandas 2 may misread the last digit
    parts = (pd.read_csv(path, dtype=kinds, keep_default_na=False, na_values="") for path in RECORDED.values())
    return records.table(pd.concat(parts, ignore_index=True))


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


def stored() -> pd.DataFrame:
    """Every record in the store, whichever settings or release made it. `run` and `measurement` tell them apart.

    >>> from helpers import study
    >>> {"run", "metric", "value"} <= set(study.stored())
    True
    """
    store = Store()
    rows = []
    for key, columns in older.run_columns(store).items():
        own = [row for name in store.measurements(key) for row in known_rows(key, name, store, {})]
        if not own and (store.has(key, "weights") or store.has(key, "checkpoint")):
            own = records.gap(records.CURVE)
        rows += [columns | row for row in own]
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
    for channels, classes in [(names["channels"], names["classes"])] if names else older.possible_sizes(weights):
        with seeding_torch("loading"):
            network = models.build(code, channels, classes, pretrained=False)
        with suppress(RuntimeError):
            network.load_state_dict(weights)
            return network.eval()
    raise InputError(f"The weights of run {run_key} do not fit that model.")
