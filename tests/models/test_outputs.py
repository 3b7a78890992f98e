import pytest
import torch

from helpers.common.checks import InputError
from helpers.models.outputs import logits_of


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("form", [lambda z: z, torch.squeeze, lambda z: z[:, 0], lambda z: (z[:, 0], z.expand(-1, 8))])
def test_one_logit_gives_its_sigmoid(count, form):
    z = torch.randn(count, 1)
    torch.testing.assert_close(logits_of(form(z), count).softmax(1)[:, 1:], z.sigmoid())


def test_one_squeezed_image_keeps_its_classes():
    logits = torch.randn(1, 3)
    assert torch.equal(logits_of(logits.squeeze(), 1), logits)


def test_unnamed_scores_are_refused_where_they_are_ambiguous():
    logits = torch.randn(4, 3)
    assert logits_of({"out": logits, "guess": logits.argmax(1)}, 4) is logits
    with pytest.raises(InputError, match="score, features"):
        logits_of({"score": logits[:, 0], "features": logits}, 4)
