import pytest
import torch
from torch import nn

from helpers import models
from helpers.models.rescale import at_initial_lengths


def decayed(name, images):
    """Filters of many lengths, some with a variance far below ε, and one that has died."""
    model = models.build(name, 3, 10, pretrained=False)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data *= 10 ** torch.empty(len(layer.weight), 1, 1, 1).uniform_(-4, 0.5)
            layer.weight.data[0] = 0
        elif isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, -1, 1)
    model(images)
    return model.eval()


def lengths(*filters):
    return torch.cat([layer.weight.flatten(1) for layer in filters], 1).norm(dim=1)[1:]


@pytest.mark.parametrize("name", ["tiny", "lean", "wrn-16-1", "wrn-10-2", "resnet20.cifar10"])
@torch.no_grad()
def test_filters_return_to_their_initial_lengths_and_no_output_moves(name):
    images = torch.rand(8, 3, 16, 16)
    model, initial = decayed(name, images), models.build(name, 3, 10, pretrained=False)
    logits = model(images)
    twin = at_initial_lengths(model, initial)
    torch.testing.assert_close(twin(images), logits, rtol=0, atol=2e-5)
    assert torch.equal(model(images), logits)
    now, then = ([layer for layer in each.modules() if isinstance(layer, nn.Conv2d)] for each in (twin, initial))
    sums = {"wrn-16-1": [[0, 2, 4], [6, 7, 9], [11, 12, 14]], "wrn-10-2": [[2, 3], [5, 6], [8, 9]]}.get(name, [])
    for group in sums + [[i] for i in range(len(now)) if not any(i in each for each in sums)]:
        torch.testing.assert_close(lengths(*(now[i] for i in group)), lengths(*(then[i] for i in group)))
