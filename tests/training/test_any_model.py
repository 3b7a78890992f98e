"""However a model wraps its work, it trains to the same weights as the plain one."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torchvision.models import GoogLeNetOutputs

from helpers.data.dataset import Split
from tests.support import photographs, trainer

SPLIT = Split(photographs(17, 4), torch.arange(17) % 2)  # validation ends with a batch of one


class Network(nn.Module):
    def __init__(self, run, outputs=2):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.auxiliary, self.run = nn.Conv2d(3, 2, 3), nn.Linear(8, 2), run
        self.head = nn.Sequential(nn.Tanh(), nn.Flatten(), nn.Dropout(0.2), nn.Linear(8, outputs))

    def forward(self, images):
        return self.run(self, images)


def plain(network, images):
    return network.head(network.stem(images))


def auxiliary(network, images):
    features = network.stem(images)
    logits = network.head(features)
    return GoogLeNetOutputs(logits, None, network.auxiliary(features.view(-1, 8))) if network.training else logits


def in_place(network, images):
    return plain(network, images.mul_(2) / 2)


WRAPPED = {
    "dict": lambda *given: {"logits": plain(*given), "input": given[1].flatten(1)},
    "object": lambda *given: SimpleNamespace(loss=None, logits=plain(*given)),
    "tuple": lambda *given: (plain(*given), given[1].flatten(1)),
    "squeezed": lambda *given: plain(*given).squeeze(),
    "auxiliary": auxiliary,
    "in place": in_place,
    "checkpoint": lambda network, images: checkpoint(plain, network, images, use_reentrant=False),
    "reentrant": lambda network, images: checkpoint(network.head, network.stem(images), use_reentrant=True),
    "cudnn": lambda *given: torch.backends.cudnn.flags(enabled=False)(plain)(*given),
}


def outcome(network, **options):
    loop = trainer(network, SPLIT, steps=4, batch_size=8, schedule={"validate_every": 2}, **options)
    loop.validation = [SPLIT]
    list(loop)
    return network.state_dict(), loop.best_accuracy


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("options", [{}, {"fgsm": 0.05, "sam": 0.05, "jsd": True}], ids=["plain", "all"])
@pytest.mark.parametrize("way", WRAPPED)
def test_wrapping_changes_nothing(way, options):
    torch.testing.assert_close(outcome(Network(WRAPPED[way]), **options), outcome(Network(plain), **options))


def test_one_logit_trains_on_binary_cross_entropy():
    loop = trainer(Network(lambda *given: plain(*given).squeeze(), 1), SPLIT, smoothing=0.2)
    loop.model.eval()
    expected = F.binary_cross_entropy_with_logits(loop.model(SPLIT.images), 0.1 + 0.8 * SPLIT.labels)
    torch.testing.assert_close(loop.step(SPLIT.images, SPLIT.labels), expected)
    assert outcome(loop.model)[1] > 0


def test_a_model_that_draws_from_python_and_numpy_repeats():
    def noisy(network, images):
        return plain(network, images * random.random()) + torch.tensor(np.random.rand(2)).float()

    torch.testing.assert_close(outcome(Network(noisy)), outcome(Network(noisy)), rtol=0, atol=0)
