"""What a release promises, as plain data. pins.json holds what this gave at 896f43d."""

import argparse
import ast
import dataclasses
import importlib
import inspect
import json
from pathlib import Path

from helpers import cli
from helpers.study import plan, profile

HERE = Path(__file__).parent
PACKAGES = ("theory", "data", "augment", "measure", "audit")


def tasks(name):
    return plan.make(profile.load(HERE / "profiles" / f"{name}.yaml"), download=False).tasks


def keys(name):
    """Each run's key, and those of its measurements. Published data is absent, so its runs share one data digest."""
    return {str(task.run): " ".join([task.run.key, *(each.key for each in task.measurements)]) for task in tasks(name)}


def _signature(function):
    parameters = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, repr(each.default)] for each in parameters]


def _fields(function):
    result = function.__annotations__.get("return")
    if not dataclasses.is_dataclass(result):
        return []
    return [name for name in (*result.__dataclass_fields__, *vars(result)) if not name.startswith("_")]


def names():
    found = {}
    for package in PACKAGES:
        module = importlib.import_module(f"helpers.{package}")
        for name in module.__all__:
            value = getattr(module, name)
            described = {"parameters": _signature(value), "fields": _fields(value)} if callable(value) else list(value)
            found[f"{package}.{name}"] = described
    return found


def flags():
    (commands,) = (action for action in cli._parser()._actions if isinstance(action, argparse._SubParsersAction))
    return {
        f"{command} {flag}": [action.nargs, str(action.default), list(action.choices or ())]
        for command, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings
    }


def notebook_parameters(folder):
    return {
        f"{path.stem} {statement.targets[0].id}": ast.literal_eval(statement.value)
        for path in sorted(folder.glob("*.ipynb"))
        for cell in json.loads(path.read_text())["cells"]
        if "parameters" in cell["metadata"].get("tags", ())
        for statement in ast.parse("".join(cell["source"])).body
    }


def defaults():
    """What a profile gets for each setting that it leaves out."""
    (settings,) = profile.load(HERE / "profiles" / "bare.yaml")
    return json.loads(json.dumps(dataclasses.asdict(settings)))
