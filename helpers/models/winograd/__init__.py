"""Winograd's F(4 × 4, 3 × 3) convolution (Lavin and Gray, 2016), for the CPU.

PyTorch's direct convolution takes four fifths of a run, and is already near the processor's peak. This one needs a
quarter of the multiplications. For a filter g and each square d of 6 × 6 inputs, the 4 × 4 outputs are

    Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A,

and the sum over channels turns the ⊙ into 36 matrix products.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from helpers.common.compiling import has_numba

MOST_THREADS = 2  # the kernels use one
FEWEST_TILES = 24  # with fewer, transforming the filters costs more than it saves
MOST_FILTERS = 128 * 256  # more fall out of the cache


def _pixels(images: Tensor) -> np.ndarray:
    return images.permute(0, 2, 3, 1).contiguous().numpy(force=True)


def _reversed(weight: Tensor) -> Tensor:
    """The filters of the transposed convolution."""
    return weight.flip(2, 3).transpose(0, 1)


class Convolution(torch.autograd.Function):
    """With a stride and a padding of 1. It and `_FilterGradient` give each other's derivatives, of every order."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor) -> Tensor:
        from helpers.models.winograd import kernels  # numba is slow to import

        context.save_for_backward(images, weight)
        outputs, inputs = weight.shape[:2]
        filters = weight.permute(2, 3, 1, 0).contiguous().view(9, inputs, outputs)
        shape = (len(images), outputs, *images.shape[2:])
        result = torch.empty(shape, dtype=images.dtype, memory_format=torch.channels_last)
        kernels.convolve(_pixels(images), filters.numpy(force=True), _pixels(result))
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple:
        images, weight = context.saved_tensors
        return (
            _convolved(gradient, _reversed(weight)) if context.needs_input_grad[0] else None,
            _filter_gradient(images, gradient) if context.needs_input_grad[1] else None,
        )


class _FilterGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, gradient: Tensor) -> Tensor:
        from helpers.models.winograd import kernels

        context.save_for_backward(images, gradient)
        transformed = torch.from_numpy(kernels.filter_gradient(_pixels(images), _pixels(gradient)))
        filters = torch.from_numpy(kernels.G_TWICE).T @ transformed.flatten(1)
        return filters.view(3, 3, *transformed.shape[1:]).permute(2, 3, 0, 1)

    @staticmethod
    def backward(context: Any, weight: Tensor) -> tuple:
        images, gradient = context.saved_tensors
        return (
            _convolved(gradient, _reversed(weight)) if context.needs_input_grad[0] else None,
            _convolved(images, weight) if context.needs_input_grad[1] else None,
        )


def _is_batched(tensor: Tensor) -> bool:
    """A backward pass may be vectorised even if the forward pass was not."""
    return torch._C._are_functorch_transforms_active() or torch._C._functorch.is_legacy_batchedtensor(tensor)


def _convolved(images: Tensor, weight: Tensor) -> Tensor:
    if _is_batched(images) or _is_batched(weight):
        return torch.conv2d(images, weight, padding=1)
    return Convolution.apply(images, weight)


def _filter_gradient(images: Tensor, gradient: Tensor) -> Tensor:
    if _is_batched(images) or _is_batched(gradient):
        return torch.conv2d(images.transpose(0, 1), gradient.transpose(0, 1), padding=1).transpose(0, 1)
    return _FilterGradient.apply(images, gradient)


def convolve(images: Tensor, weight: Tensor) -> Tensor:
    """A wide layer is done a few output channels at a time, so that their filters stay in the cache."""
    outputs = MOST_FILTERS // weight.shape[1] // 16 * 16
    if len(weight) <= outputs:
        return Convolution.apply(images, weight)
    return torch.cat([Convolution.apply(images, some) for some in weight.split(outputs)], 1)


def is_plain(*tensors: Tensor) -> bool:
    """Whether these are ordinary float32 values for a few CPU threads, which nothing is tracing or transforming."""
    return (
        not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and torch.get_num_threads() <= MOST_THREADS
        and all(
            type(tensor) in (Tensor, nn.Parameter)
            and (tensor.ndim, tensor.dtype, tensor.is_cpu) == (4, torch.float32, True)
            and forward_ad.unpack_dual(tensor).tangent is None
            for tensor in tensors
        )
    )


def suits(images: Tensor, weight: Tensor) -> bool:
    """Whether it can take these images, and is the faster way."""
    return (
        is_plain(images, weight)
        and weight.shape[1:] == (images.shape[1], 3, 3)
        and weight.shape[0] % 16 == weight.shape[1] % 16 == 0  # the kernels take 16 channels at a time
        and 64 * weight.shape[1] <= MOST_FILTERS  # each group of outputs transforms the inputs again
        # Another layout would have to be converted at every layer, and a model may rely on keeping it.
        and images.is_contiguous(memory_format=torch.channels_last)
        and len(images) * math.ceil(images.shape[2] / 4) * math.ceil(images.shape[3] / 4) >= FEWEST_TILES
        and has_numba()
    )
