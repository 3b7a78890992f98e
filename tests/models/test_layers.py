"""The built-in layers against PyTorch's own in float64."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad, functional

from helpers import models
from helpers.models.layers import BatchNorm, Conv3x3


def channels_last(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


def close(found, exact):
    return (found - exact).abs().max() <= 2e-5 * exact.abs().max()


def derivatives(layer, images):
    """The output, a gradient in everything that wants one, and the derivative of that."""
    images = images.clone().requires_grad_()
    leaves = [images, *layer.parameters()]
    output = layer(images)
    first = torch.autograd.grad(output.square().sum(), leaves, create_graph=True)
    second = torch.autograd.grad(sum(each.square().sum() for each in first), leaves)
    return output, *first, *second


def check(layer, stock, images):
    stock.load_state_dict(layer.state_dict())
    found = derivatives(layer, images)
    assert not all(map(torch.equal, found, derivatives(stock, images))), "the faster way was not taken"
    assert all(map(close, found, derivatives(stock.double(), images.double())))


@pytest.mark.parametrize(
    ("count", "inputs", "outputs", "height", "width"),
    [(25, 16, 16, 4, 4), (37, 16, 48, 7, 9), (31, 32, 16, 1, 1), (1, 48, 32, 30, 14), (6, 272, 240, 5, 5)],
)
def test_winograds_convolution(count, inputs, outputs, height, width):
    stock = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    check(Conv3x3(inputs, outputs), stock, channels_last(count, inputs, height, width))


def test_batch_norm_in_eval_mode():
    layer = BatchNorm(5, eps=0.1).eval()
    for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    check(layer, nn.BatchNorm2d(5, eps=0.1).eval(), torch.randn(4, 5, 3, 3))


def test_a_value_that_is_not_a_number_spreads():
    images = channels_last(30, 16, 4, 4)
    images[3, 0, 1, 1] = torch.nan
    assert Conv3x3(16, 16)(images).isnan().flatten(1).any(1).nonzero().tolist() == [[3]]


def test_a_batch_norm_can_be_folded_in():
    layer, norm, images = Conv3x3(16, 16).eval(), BatchNorm(16).eval(), channels_last(30, 16, 4, 4)
    nn.init.normal_(norm.bias)
    assert close(nn.utils.fuse_conv_bn_eval(layer, norm)(images), norm(layer(images)))


def forward_derivative(layer, images):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(layer(forward_ad.make_dual(images, images))).tangent


def vectorised_hessian(layer, images):
    def loss(scales):
        weight = layer.weight * scales.view(-1, 1, 1)
        return torch.func.functional_call(layer, {"weight": weight}, images * scales.view(-1, 1, 1)).square().sum()

    return functional.hessian(loss, images.new_ones(16), vectorize=True)


@pytest.mark.parametrize(
    "transform", [forward_derivative, vectorised_hessian, lambda layer, images: torch.vmap(layer)(images[None])]
)
def test_transforms_of_the_convolution(transform):
    layer, images = Conv3x3(16, 16), channels_last(24, 16, 2, 2)
    assert close(transform(layer, images), transform(layer.double(), images.double()))


COPIES = {
    "pickle": lambda model, images: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, images: copy.deepcopy(model),
    "trace": lambda model, images: torch.jit.trace(model, images),
    "script": lambda model, images: torch.jit.script(model),
    "fx": lambda model, images: torch.fx.symbolic_trace(model),
    "export": lambda model, images: torch.export.export(model, (images,)).module(),
    "compile": lambda model, images: torch.compile(model, backend="eager", fullgraph=True),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("way", COPIES)
def test_a_network_can_be_copied_and_traced(way):
    model = models.build("tiny", 3, 10).eval().to(memory_format=torch.channels_last)
    example, images = torch.rand(2, 8, 3, 16, 16)
    assert close(COPIES[way](model, example)(images), model(images))
