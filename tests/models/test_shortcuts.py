"""Each shortcut against PyTorch's own layer in float64."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from helpers import measure, models
from helpers.models import shortcuts as module
from helpers.models.layout import in_fastest_layout
from helpers.models.shortcuts import shortcuts


def close(found, exact, tolerance=2e-5):
    return (found - exact).abs().max() <= tolerance * exact.abs().max()


def derivatives(layer, images, context):
    """The output, a gradient in everything that wants one, and the derivative of that."""
    images = images.clone().requires_grad_()
    leaves = [images, *(weight for weight in layer.parameters() if weight.requires_grad)]
    with context:
        output = layer(images)
    first = torch.autograd.grad(output.square().sum(), leaves, create_graph=True)
    second = torch.autograd.grad(sum(each.square().sum() for each in first), leaves)
    return output, *first, *second


def check(layer, images):
    found = derivatives(layer, images, shortcuts(images))
    plain = derivatives(layer, images, nullcontext())
    assert not all(map(torch.equal, found, plain)), "the shortcut was not taken"
    exact = derivatives(layer.double(), images.double(), nullcontext())
    assert all(close(*pair) for pair in zip(found, exact, strict=True))


@pytest.mark.parametrize(
    ("count", "inputs", "outputs", "height", "width"),
    [(25, 16, 16, 4, 4), (7, 16, 48, 7, 9), (31, 32, 16, 1, 1), (1, 48, 32, 30, 14), (13, 96, 64, 2, 5)],
)
@pytest.mark.parametrize("bias", [False, True])
def test_winograds_convolution(count, inputs, outputs, height, width, bias):
    images = torch.randn(count, inputs, height, width).contiguous(memory_format=torch.channels_last)
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias)
    check(layer, images)


def test_a_wide_layer_in_uneven_groups_of_channels():
    images = torch.randn(6, 272, 5, 5).contiguous(memory_format=torch.channels_last)
    layer = nn.Conv2d(272, 240, 3, padding=1)
    with shortcuts(images):
        assert layer(images).is_contiguous(memory_format=torch.channels_last)
    check(layer, images)


@pytest.mark.parametrize("shape", [(5, 1, 28, 28), (3, 3, 9, 14)])
def test_a_frozen_stem(shape):
    check(nn.Conv2d(shape[1], 16, 3, 2, 1, bias=False).requires_grad_(False), torch.randn(shape))


def test_batch_norm_in_eval_mode():
    layer = nn.BatchNorm2d(5, eps=0.1).eval()
    for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    check(layer, torch.randn(4, 5, 3, 3))


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(16, 24, 3, padding=1),
        nn.Conv2d(16, 16, 3, 2, 1),
        nn.Conv2d(16, 16, 3),
        nn.Conv2d(16, 16, 3, padding=1, groups=2),
        nn.Conv2d(16, 16, 3, padding=1, dilation=2),
        nn.Conv2d(16, 16, (3, 1), padding=1),
        nn.Conv2d(16, 16, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(16),
        nn.BatchNorm2d(16, track_running_stats=False).eval(),
        nn.BatchNorm2d(16, affine=False).eval(),
        lambda images: F.conv2d(images, torch.ones(16, 16, 3, 3), padding=1),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_every_other_layer_is_left_alone(layer):
    images = torch.randn(30, 16, 8, 8).contiguous(memory_format=torch.channels_last).requires_grad_()
    with shortcuts(images):
        found = layer(images)
    assert torch.equal(found, layer(images))


def test_a_value_that_is_not_a_number_spreads():
    images = torch.randn(30, 16, 4, 4).contiguous(memory_format=torch.channels_last)
    images[3, 0, 1, 1] = torch.nan
    with shortcuts(images):
        found = nn.Conv2d(16, 16, 3, padding=1)(images)
    assert found.isnan().flatten(1).any(1).nonzero().tolist() == [[3]]


def test_measurements_agree_with_and_without_them(digit_model, digits, monkeypatch):
    sample = digits.train[:40]
    model = in_fastest_layout(models.build("tiny", 1, 10), sample.images)
    model.load_state_dict(digit_model.state_dict())
    ours = measure.flatness(model, sample.images, sample.labels, draws=4)
    proofs = measure.distance(model, sample.images, sample.labels, steps=20)
    assert (model(proofs.images).argmax(1) != sample.labels).all()
    monkeypatch.setattr(module, "MOST_THREADS", 0)
    plain = measure.flatness(model, sample.images, sample.labels, draws=4)
    for name in ("lambda_max", "trace", "lpf", "eps_sharpness"):
        assert getattr(ours, name) == pytest.approx(getattr(plain, name), rel=2e-3)
