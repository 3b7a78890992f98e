"""Labels that come as numbers or names, turned into class indices."""

import numpy as np
import torch
from torch import Tensor

from helpers.common.checks import InputError
from helpers.data.dataset import Split, abridged, warn

MOST_CLASSES = 100_000  # larger labels are identifiers, not a model's outputs


def _text(values: np.ndarray) -> np.ndarray:
    return np.strings.decode(values, "utf-8", "backslashreplace") if values.dtype.kind == "S" else values


def one_each(labels: np.ndarray, count: int) -> np.ndarray | None:
    """One label for each of `count` images, from a vector, a column or one-hot rows."""
    if labels.shape in ((count,), (count, 1)):
        return _text(labels.ravel())
    is_table = labels.ndim == 2 and len(labels) == count and labels.dtype.kind in "buif"
    if is_table and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        return labels.argmax(1)
    return None


def indexed(
    source: object, parts: dict[str, tuple[Tensor, np.ndarray]], names: np.ndarray | None
) -> tuple[list[str], dict[str, Split]]:
    """The classes, and each part's pixels with their indices. Without `names`, the labels found are the classes."""
    if len({labels.dtype.kind == "U" for _, labels in parts.values()}) > 1:
        raise InputError(f"The labels of {source} are names in one split and numbers in the other.")
    values = np.unique(np.concatenate([labels for _, labels in parts.values()]))
    are_names = values.dtype.kind == "U"
    if values.dtype.kind not in "buifU" or (values.dtype.kind == "f" and (values != values.round()).any()):
        raise InputError(f"The labels of {source} must be class names or whole numbers.")
    if names is None:
        classes = values.astype(str).tolist()
        if not are_names and -1 not in values and (values != np.arange(len(values))).any():
            warn(
                f"The labels {abridged(classes)} are renumbered from 0 to {len(values) - 1}. "
                "To keep their numbers, give `classes` with a name for every number from 0."
            )
    else:
        classes = _text(names.ravel()).astype(str).tolist()
        known = np.array(classes) if are_names else np.arange(len(classes))
        if strangers := [value for value in np.setdiff1d(values, known).tolist() if value != -1]:
            raise InputError(f"{source} names {len(classes)} classes, but the label {strangers[0]!r} is none of them.")
        values = known
    index = {value: number for number, value in enumerate(values.tolist())}
    splits = {}
    for part, (pixels, labels) in parts.items():
        split = Split(pixels, torch.tensor([index.get(label, -1) for label in labels.tolist()]))
        if unlabelled := int((split.labels < 0).sum()):
            warn(f"Images with the label -1 are left out as unlabelled: {unlabelled:,} of {len(split):,}.")
            split = split[split.labels >= 0]
        splits[part] = split
    return classes, splits
