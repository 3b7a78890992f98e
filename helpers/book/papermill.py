"""A notebook's parameters. papermill only warns of a misspelt one, so they are checked here."""

from collections.abc import Collection, Mapping
from typing import Any

from helpers.common.checks import unknown
from helpers.study import plan, profile
from helpers.study.settings import READERS, Settings
from helpers.training.hardware import find_device

_OWN = ("profile", "records", "before")


def parameters(namespace: dict[str, Any], before: Collection[str]) -> dict[str, Any]:
    """The settings that a notebook was given. Any other name that has appeared since `before` is a misspelling."""
    for name in namespace.keys() - {*before, *READERS, *_OWN}:
        if not name.startswith("_") and name != "parameters":
            del namespace[name]  # so that it is refused again if the cells run again
            raise unknown("parameter", name, [*READERS, *_OWN[:2]])
    return {name: namespace[name] for name in READERS if namespace.get(name) is not None}


def settings(profile_name: str, given: Mapping[str, Any]) -> Settings:
    """What the profile and the parameters come to, such as where the sliders start. It refuses any that are wrong."""
    grids = profile.load(profile_name, given)
    for grid in grids:
        find_device(grid.device)
    plan.check_names(grids, missing=[])
    return grids[0]
