"""A user's function, or a torchvision transform, as a stage."""

import inspect
import warnings

import torch
from torch import Generator, Tensor

from helpers.augment.from_torchvision import for_batches
from helpers.augment.stages import Stage
from helpers.common import plugins
from helpers.common.checks import InputError
from helpers.common.draws import child, seeding_torch
from helpers.common.plugins import Plugin


def _checked(name: str, result: object, given: Tensor, what: str) -> Tensor:
    if not isinstance(result, Tensor) or result.shape != given.shape or not result.is_floating_point():
        raise InputError(f"{name} must return {what} as a float tensor of the shape it is given, {tuple(given.shape)}.")
    if result.is_cpu and (result.min() < -1e-3 or result.max() > 1 + 1e-3):
        advice = " Networks normalise their input themselves; clamp it unless this is meant." * (what == "images")
        warnings.warn(f"{name} returns {what} outside [0, 1].{advice}", stacklevel=1)
    return result


def stage(plugin: Plugin) -> Stage:
    with seeding_torch("loading"):  # its file may draw as it is imported
        function = for_batches(plugin.load())
    wanted = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function).parameters
    takes_generator = "generator" in wanted or any(each.kind is each.VAR_KEYWORD for each in wanted.values())

    def call(images: Tensor, generator: Generator, **labels: Tensor) -> object:
        try:
            source = generator if images.is_cpu else child(generator, images.device)
            with seeding_torch(child(generator).initial_seed(), device=images.device):
                return function(images.clone(), **labels, **({"generator": source} if takes_generator else {}))
        except TypeError as error:
            if plugins.culprit(error):
                raise
            raise InputError(
                f"{plugin.name} is called as function(images, generator=g), and failed: {error}"
            ) from error

    def images_alone(images: Tensor, generator: Generator) -> Tensor:
        return _checked(plugin.name, call(images, generator), images, "images")

    def with_labels(images: Tensor, labels: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
        pair = call(images, generator, labels=labels.clone())
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"{plugin.name} takes labels, so it must return both images and labels.")
        return _checked(plugin.name, pair[0], images, "images"), _checked(plugin.name, pair[1], labels, "labels")

    changes_labels = "labels" in wanted and wanted["labels"].default is inspect.Parameter.empty
    transform = with_labels if changes_labels else images_alone
    # Stored runs with the bare identity gave it many batches at once, and must not be reused.
    return Stage(plugin.label, f"{plugin.identity} per batch", transform, changes_labels, per_batch=True)
