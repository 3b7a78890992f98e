"""The order of a network's weights in memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn


@contextmanager
def restoring(tensors: Iterable[Tensor]) -> Iterator[None]:
    saved = {tensor: tensor.detach().clone() for tensor in tensors}
    try:
        yield
    finally:
        for tensor, value in saved.items():
            tensor.detach().copy_(value)


@torch.no_grad()
def in_fastest_layout(model: nn.Module, images: Tensor, *, for_training: bool = False) -> nn.Module:
    """In eval mode, and channels-last unless the model then fails, as one does that takes a `view` of a feature map."""
    if images.is_mps:  # it convolves in the usual layout, and would convert every layer
        return model.eval()
    with suppress(RuntimeError), torch.random.fork_rng(devices=[]):
        model.eval().to(memory_format=torch.channels_last)(images.clone())
        if for_training:  # an auxiliary head runs only then
            with restoring(model.buffers()):
                model.train()(images.clone())
        return model.eval()
    for tensor in (*model.parameters(), *model.buffers()):
        # `contiguous` would leave the strides of a one-channel filter, which count as channels-last.
        tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
    return model.eval()
