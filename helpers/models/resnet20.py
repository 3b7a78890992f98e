"""ResNet-20 (He et al., 2016), named so that it takes Yerlan Idelbayev's published CIFAR-10 weights."""

import hashlib
from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from helpers.common.checks import InputError
from helpers.data import downloads
from helpers.models.layers import BatchNorm, convolution
from helpers.models.networks import Normalise

NAME = "resnet20.cifar10"
URL = "https://github.com/akamaster/pytorch_resnet_cifar10/raw/master/pretrained_models/resnet20-12fca82f.th"
SHA256 = "12fca82f0bebc4135bf1f32f6e3710e61d5108578464b84fd6d7f5c1b04036c8"


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = convolution(inputs, outputs, outputs // inputs)
        self.bn1 = BatchNorm(outputs)
        self.conv2 = convolution(outputs, outputs)
        self.bn2 = BatchNorm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        branch = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        if new := branch.shape[1] - x.shape[1]:  # the shortcut has no weights: it skips pixels and adds zero channels
            x = F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, new // 2, new // 2))
        return (branch + x).relu()


def _stage(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(_Block(inputs, outputs), _Block(outputs, outputs), _Block(outputs, outputs))


def _published() -> dict[str, Tensor]:
    file = downloads.single_file(URL)
    if hashlib.sha256(file.read_bytes()).hexdigest() != SHA256:
        raise InputError(f"{file} is not the published file: its SHA-256 is not {SHA256}. Delete it, and try again.")
    weights = torch.load(file, "cpu", weights_only=True)["state_dict"]
    return {name.removeprefix("module."): tensor for name, tensor in weights.items()}


def build(channels: int, classes: int, pretrained: bool) -> nn.Module:
    if (channels, classes) != (3, 10):
        raise InputError(f"{NAME} takes colour images of 10 classes, not {classes} classes in {channels} channel(s).")
    layers = {
        "normalise": Normalise((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        "conv1": convolution(3, 16),
        "bn1": BatchNorm(16),
        "relu": nn.ReLU(),
        "layer1": _stage(16, 16),
        "layer2": _stage(16, 32),
        "layer3": _stage(32, 64),
        "pool": nn.AdaptiveAvgPool2d(1),
        "flatten": nn.Flatten(),
        "linear": nn.Linear(64, 10),
    }
    network = nn.Sequential(OrderedDict(layers))
    if pretrained:
        network.load_state_dict(_published())
    return network
