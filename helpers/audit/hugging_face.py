"""Folders as timm and transformers save them, whose config.json says more of a model than its weights do."""

import copy
import json
import sys
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from helpers.common.checks import InputError

_CHANGE_NO_LOGIT = ("drop", "initializer_range", "out_features", "out_indices", "stage_names")


def config_of(weights: Path) -> tuple[Path, dict]:
    """The folder that `weights` is or lies in, and what its config.json holds."""
    folder = weights if weights.is_dir() else weights.parent
    try:
        return folder, dict(json.loads((folder / "config.json").read_bytes()))
    except FileNotFoundError:
        return folder, {}
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read {folder / 'config.json'}, which may describe the model: {error}") from error


def _transformer(model: nn.Module) -> Any:
    """The outermost part that transformers built. Only a user who has imported that can have one."""
    kind = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ())
    return next((part for part in model.modules() if isinstance(part, kind)), None)


def renamed(model: nn.Module, saved: object) -> dict[str, Tensor] | None:
    """`save_pretrained` writes other names than the model's own, and `from_pretrained` knows the way back."""
    part = _transformer(model)
    if part is None or not isinstance(saved, dict) or not all(isinstance(each, Tensor) for each in saved.values()):
        return None
    twin, report = type(part).from_pretrained(
        None,
        config=copy.deepcopy(part.config),
        state_dict=dict(saved),
        dtype=part.dtype,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    if report["mismatched_keys"]:
        name, found, wanted = min(report["mismatched_keys"])
        raise InputError(f"The weights have {name} shaped {tuple(found)}, but the model's is {tuple(wanted)}.")
    loaded = {name: value for name, value in twin.state_dict().items() if name not in report["missing_keys"]}
    return loaded | {name: saved.get(name, Tensor()) for name in report["unexpected_keys"]}


def adopt_config(model: nn.Module, weights: Path) -> None:
    """Takes the names of the classes. Refuses options that change the logits but no shape, such as the heads."""
    if (part := _transformer(model)) is None:
        return
    folder, saved = config_of(weights)
    if saved.get("model_type") != part.config.model_type:
        return
    own = json.loads(part.config.to_json_string(use_diff=False))
    general = sys.modules["transformers"].PretrainedConfig().to_dict()
    for name in sorted(saved.keys() & own.keys() - general.keys()):
        if saved[name] != own[name] and not any(word in name for word in _CHANGE_NO_LOGIT):
            raise InputError(
                f"{folder / 'config.json'} has {name} {saved[name]!r}, but the model has {own[name]!r}. "
                "Build the model from that file, with AutoConfig.from_pretrained."
            )
    part.config.id2label = {
        int(index): name for index, name in saved.get("id2label", {}).items()
    } or part.config.id2label


def class_names(model: nn.Module) -> dict[str, int]:
    """Each output by its name, if the model carries names."""
    if (part := _transformer(model)) is not None:
        return {str(name): int(index) for index, name in part.config.id2label.items()}
    config = next(filter(None, (getattr(each, "pretrained_cfg", {}) for each in model.modules())), {})
    names = config.get("label_names") or []
    return {str(name): int(index) for index, name in (names.items() if isinstance(names, dict) else enumerate(names))}
