"""Looks through DataLoaders, subsets and joins, to the items and the classes of the data sets inside."""

import bisect
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from torch.utils import data

from helpers.common.checks import InputError
from helpers.data.dataset import abridged

LABEL_KEYS = ("label", "labels", "target")


def _own_classes(source: Any) -> list | None:
    """As torchvision's data sets name them, or Hugging Face's."""
    names = getattr(source, "classes", None)
    if names is None and isinstance(features := getattr(source, "features", None), Mapping):
        names = next((getattr(features[key], "names", None) for key in LABEL_KEYS if key in features), None)
    return list(names) if isinstance(names, Iterable) else None


def _members(source: Any) -> list:
    if isinstance(source, data.Subset | data.DataLoader):
        return _members(source.dataset)
    if isinstance(source, data.ConcatDataset | data.ChainDataset):
        return [member for each in source.datasets for member in _members(each)]
    return [source]


def _member_at(source: Any, index: int) -> Any:
    if isinstance(source, data.Subset):
        return _member_at(source.dataset, int(source.indices[index]))
    if isinstance(source, data.ConcatDataset):
        index %= len(source)
        which = bisect.bisect_right(source.cumulative_sizes, index)
        return _member_at(source.datasets[which], index - [0, *source.cumulative_sizes][which])
    return source


def _agree(members: list) -> bool:
    return all(_own_classes(member) == _own_classes(members[0]) for member in members[1:])


def class_names(source: Any) -> list | None:
    """Where joined data sets differ: the classes of the one that has them all, or else all of them, sorted."""
    members = _members(source)
    for wrapper in (each for each in members if _own_classes(each) is None):
        if not all(_agree(_members(inner)) for inner in getattr(wrapper, "__dict__", {}).values()):
            raise InputError(
                f"{type(wrapper).__name__} wraps joined data sets whose classes differ. "
                "Pass the join itself, or give the wrapper the `classes` that its labels mean."
            )
    if _agree(members):
        return _own_classes(members[0])
    lists = [names for names in map(_own_classes, members) if names]
    if len(lists) < len(members) or any(getattr(each, "target_transform", None) for each in members):
        found = "; ".join(abridged(list(map(str, _own_classes(each) or ["unnamed"]))) for each in members)
        raise InputError(
            f"The joined data sets have different classes ({found}), which cannot be matched by name if one lacks "
            "names or has a target_transform. Set each one's `classes` to the names that its labels mean."
        )
    every = set().union(*lists)
    return next((names for names in lists if set(names) == every), None) or sorted(every, key=str)


def _rows(loader: data.DataLoader) -> list[int]:
    """Those that it draws from, each once and in order. Shuffling and `drop_last` are matters of training."""

    def drawn() -> set[int]:
        if loader.batch_sampler is None or type(loader.batch_sampler) is data.BatchSampler:
            return set(map(int, getattr(loader.batch_sampler, "sampler", loader.sampler)))
        return {int(row) for batch in loader.batch_sampler for row in batch}

    if (rows := drawn()) != drawn():
        raise InputError("This DataLoader draws other images in each epoch. Pass its .dataset, or a Subset of that.")
    return sorted(rows)


def _with_members(source: Any) -> Iterator[tuple[Any, Any]]:
    name = type(source).__name__
    if isinstance(source, data.DataLoader):
        is_stream = isinstance(source.dataset, data.IterableDataset)
        for item, member in _with_members(source.dataset if is_stream else data.Subset(source.dataset, _rows(source))):
            yield _collated(item, source), member
    elif isinstance(source, data.ChainDataset):
        for each in source.datasets:
            yield from _with_members(each)
    elif isinstance(source, Mapping) and 0 not in source:
        raise InputError(f"This {name} holds {abridged(list(map(str, source)))}. Pass one data set, such as a split.")
    elif isinstance(source, Sized) and hasattr(source, "__getitem__") and not isinstance(source, data.IterableDataset):
        yield from ((source[index], _member_at(source, index)) for index in range(len(source)))
    elif isinstance(source, Iterable):
        yield from ((item, source) for item in source)
    else:
        raise InputError(f"A data set is a name, a path, or has __len__ and __getitem__, or __iter__; {name} is none.")


def _collated(item: Any, loader: data.DataLoader) -> Any:
    """A collate function of the user's may be what makes the image and the label."""
    if loader.collate_fn in (data.default_collate, data.default_convert):
        return item
    if loader.batch_sampler is None:
        return loader.collate_fn(item)
    batch = loader.collate_fn([item])
    return {key: part[0] for key, part in batch.items()} if isinstance(batch, Mapping) else [part[0] for part in batch]


def items(source: Any) -> Iterator[tuple[Any, dict[int, int] | None]]:
    """Each item, and where its data set numbers the classes otherwise than `class_names`, the change of numbers."""
    names = class_names(source) or []
    renumberings = {
        id(member): dict(enumerate(map(names.index, own)))
        for member in _members(source)
        if (own := _own_classes(member)) and own != names
    }
    return ((item, renumberings.get(id(member))) for item, member in _with_members(source))
