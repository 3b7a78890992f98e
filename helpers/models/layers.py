"""The built-in networks' layers that are faster on a CPU. They differ from PyTorch's only in their rounding."""

# ruff: noqa: SIM102 (TorchScript skips a branch only if its test stands alone)

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from helpers.models import winograd


class Conv3x3(nn.Conv2d):
    """It keeps the image's size and has no bias. It uses Winograd's algorithm wherever that suits."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if winograd.suits(images, self.weight) and self._is_as_built():
                return winograd.convolve(images, self.weight)
        return self._conv_forward(images, self.weight, self.bias)

    def _is_as_built(self) -> bool:
        """Folding a BatchNorm in adds a bias, and adapting a network may change a stride or a dilation."""
        plain = self.stride == self.padding == self.dilation == (1, 1) and self.padding_mode == "zeros"
        return plain and self.bias is None


def convolution(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Conv2d:
    if (size, stride) == (3, 1):
        return Conv3x3(inputs, outputs)
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


class BatchNorm(nn.BatchNorm2d):
    """In eval mode it is an affine map, whose derivatives are far cheaper than PyTorch's general ones."""

    def forward(self, images: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if self.track_running_stats and not self.training and winograd.is_plain(images) and images.requires_grad:
                return self._affine(images)
            return super().forward(images)
        statistics = self.running_mean, self.running_var  # TorchScript has no `super`
        return F.batch_norm(images, *statistics, self.weight, self.bias, self.training, eps=self.eps)

    def _affine(self, images: Tensor) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return torch.addcmul((self.bias - self.running_mean * scale).view(-1, 1, 1), images, scale.view(-1, 1, 1))

    def _check_input_dim(self, input: Tensor) -> None:
        """Left to the convolution before it, since torch.fx cannot trace the test."""


class GlobalAverage(nn.Module):
    """Its gradient is channels-last like the features, where AdaptiveAvgPool2d's slows the ReLU before it."""

    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).mean((1, 2))
