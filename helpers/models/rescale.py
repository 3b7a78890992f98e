"""Other weights for the same function."""

import copy
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, fx, nn


@torch.no_grad()
def rescaled(model: nn.Module, factor: float) -> nn.Module | None:
    """A copy with one BatchNorm's output multiplied by `factor`, and the layer that reads it divided by as much.

    ReLU commutes with a positive factor, so the logits stay as they were. None if there is no such pair of layers.
    """
    model = copy.deepcopy(model)
    leaves = [module for module in model.modules() if not any(module.children())]
    chain = [leaf for leaf in leaves if not isinstance(leaf, nn.ReLU | nn.Identity)]
    pairs = [
        (norm, reader)
        for norm, reader in itertools.pairwise(chain)
        if isinstance(norm, nn.BatchNorm2d) and isinstance(reader, nn.Conv2d) and norm.affine
    ]
    if not pairs:
        return None
    # The second pair lies inside a residual branch, where no shortcut reads the same output.
    norm, reader = pairs[min(1, len(pairs) - 1)]
    norm.weight.mul_(factor)
    norm.bias.mul_(factor)
    reader.weight.div_(factor)
    return model


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return not any(module.children())

    def to_bool(self, obj: fx.Proxy) -> bool:
        return False  # ResNet-20 asks whether to pad a shortcut, which no filter writes to


def _free_filters(model: nn.Module) -> Iterator[tuple[list[str], list[str]]]:
    """The names of convolutions whose outputs are summed, and of the BatchNorms that alone read them.

    Sums and max-pooling commute with a positive factor on a channel, so such a group's scale changes no output.
    """
    layers = dict(model.named_modules())

    def is_a(node: fx.Node, kind: type) -> bool:
        return node.op == "call_module" and isinstance(layers[str(node.target)], kind)

    def passes_scale(node: fx.Node) -> bool:
        return node.target is operator.add or is_a(node, nn.MaxPool2d)

    seen: set[fx.Node] = set()
    for start in _Tracer().trace(model).nodes:
        if start in seen or not is_a(start, nn.Conv2d):
            continue
        group = [start]
        for node in group:  # it grows as we go
            joined = [*filter(passes_scale, node.users), *(node.all_input_nodes if passes_scale(node) else ())]
            group += [other for other in joined if other not in group]
        seen.update(group)
        writers = [node for node in group if not passes_scale(node)]
        readers = [user for node in group for user in node.users if not passes_scale(user)]
        if all(is_a(node, nn.Conv2d) for node in writers) and all(is_a(node, nn.BatchNorm2d) for node in readers):
            yield [str(node.target) for node in writers], [str(node.target) for node in readers]


def _lengths(model: nn.Module, convolutions: list[str]) -> Tensor:
    filters = [model.get_parameter(f"{name}.weight").flatten(1) for name in convolutions]
    return torch.cat(filters, 1).cpu().double().norm(dim=1)


@torch.no_grad()
def at_initial_lengths(model: nn.Module, initial: nn.Module) -> nn.Module:
    """A copy, with the same logits in eval mode, in which each filter before a BatchNorm is as long as in `initial`.

    The filters that write to one channel of a residual sum can only be scaled together, so they count as one.
    """
    model = copy.deepcopy(model)
    for convolutions, norms in list(_free_filters(model)):
        lengths = _lengths(model, convolutions)
        factors = torch.where(lengths > 1e-12, _lengths(initial, convolutions) / lengths, 1)  # the rest have died
        for name in convolutions:
            for weight in model.get_submodule(name).parameters():
                weight.mul_(factors.to(weight).view(-1, *[1] * (weight.ndim - 1)))
        for name in norms:
            norm: Any = model.get_submodule(name)
            norm.running_mean.mul_(factors.to(norm.running_mean))
            # ε must be scaled as the variance is. It is one number for all channels, so it moves into the variances.
            norm.running_var.add_(norm.eps).mul_(factors.square().to(norm.running_var))
            norm.eps = 1e-30
    return model
