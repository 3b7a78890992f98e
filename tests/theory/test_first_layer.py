import pytest
import torch
from torch import nn
from torch.nn import functional as F

from helpers.theory import first_layer


def test_both_matches_pass_through_a_patch_embedding_and_what_follows():
    rest = nn.Sequential(nn.ReLU(), nn.Conv2d(5, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(4, 3)).double()
    weights, change = torch.randn(2, 5, 9).double()
    patches, shifts = torch.randn(2, 4, 9).double()

    def logits(weights, patches):
        return rest(F.conv2d(F.fold(patches.T[None], 6, 3, stride=3), weights.view(5, 1, 3, 3), stride=3))

    weight_match = first_layer.matching_weights(weights, patches, shifts)
    input_match = first_layer.matching_shifts(weights, patches, change)
    assert torch.allclose(logits(weights + weight_match, patches), logits(weights, patches + shifts))
    assert torch.allclose(logits(weights + change, patches), logits(weights, patches + input_match))
    assert not torch.allclose(logits(weights + change, patches), logits(weights, patches))


@pytest.mark.parametrize("end", [0, 1])
def test_each_end_of_the_range_is_reached(end):
    """The prediction is the sign of one unit, so both distances are those to a plane."""
    weights, x = torch.tensor([[0.5, 0], [0, 3]]).double(), torch.tensor([3.0, 4]).double()
    value = float(weights[end] @ x)
    assert first_layer.flat_radius_range(weights, x, float(x[end]))[end] == pytest.approx(value / 5)


def test_a_layer_that_widens_and_patches_that_repeat_are_refused():
    widening, repeated = torch.randn(5, 3).double(), torch.ones(2, 3).double()
    with pytest.raises(ValueError, match="rank 5"):
        first_layer.matching_shifts(widening, repeated, widening)
    with pytest.raises(ValueError, match="independent"):
        first_layer.matching_weights(widening, repeated, repeated)
    assert first_layer.flat_radius_range(widening, repeated[0], 1)[0] == 0
