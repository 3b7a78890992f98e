"""Faster ways for the CPU to compute three common layers, in any model. The results differ only in their rounding."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from helpers.models import winograd

MOST_THREADS = 2  # Winograd's kernels use one


class _Stem(torch.autograd.Function):
    """A strided convolution of few channels, with frozen weights. PyTorch's gradient in it takes four times as long."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, stride: tuple, padding: tuple) -> Tensor:
        context.save_for_backward(weight)
        context.folding = (images.shape[2:], weight.shape[2:], 1, padding, stride)
        return F.conv2d(images, weight, None, stride, padding)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple:
        (weight,) = context.saved_tensors
        return F.fold(weight.flatten(1).T @ gradient.flatten(2), *context.folding), None, None, None


def _convolution(images: Tensor, weight: Tensor, bias: Tensor | None = None, *options: Any) -> Tensor | None:
    """The options are the stride, padding, dilation and groups, as `nn.Conv2d` passes them."""
    if options == ((1, 1), (1, 1), (1, 1), 1) and winograd.suits(images, weight):
        result = winograd.convolve(images, weight)
    elif options == ((2, 2), (1, 1), (1, 1), 1) and images.shape[1] <= 3 and not weight.requires_grad:
        result = _Stem.apply(images, weight, *options[:2])
    else:
        return None
    return result if bias is None else result + bias.view(-1, 1, 1)


def _batch_norm(
    images: Tensor, mean: Tensor, variance: Tensor, *, weight: Tensor, bias: Tensor, training: bool, **options: float
) -> Tensor | None:
    """In eval mode it is an affine map, whose derivatives are far cheaper than PyTorch's general ones."""
    if training or not images.requires_grad or weight is None or bias is None:
        return None
    scale = weight * (variance + options["eps"]).rsqrt()
    return torch.addcmul((bias - mean * scale).view(-1, 1, 1), images, scale.view(-1, 1, 1))


def _is_plain(tensor: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and type(tensor) in (Tensor, Parameter)
        and (tensor.ndim, tensor.dtype, tensor.is_cpu) == (4, torch.float32, True)
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
    )


class _Shortcuts(TorchFunctionMode):
    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        result = None
        if function is torch.conv2d and not kwargs and all(map(_is_plain, args[:2])):
            result = _convolution(*args)
        elif function is F.batch_norm and _is_plain(args[0]):
            result = _batch_norm(*args, **kwargs)
        return function(*args, **kwargs or {}) if result is None else result


def shortcuts(images: Tensor) -> AbstractContextManager:
    """The context for a model's forward pass on these images."""
    return _Shortcuts() if images.is_cpu and torch.get_num_threads() <= MOST_THREADS else nullcontext()
