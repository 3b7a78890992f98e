import re

import numpy as np
import pytest
import torch
from sklearn.datasets import load_sample_image
from torch.func import functional_call
from torch.nn import functional as F

from helpers.study import profile
from helpers.theory import first_layer
from tests.book import pages

chapter = pages.definitions("notebooks/translation.ipynb")


def test_the_sliders_of_the_default_book_have_even_stops():
    (settings,) = profile.load("quick")
    for make in (chapter.weights_to_inputs, chapter.inputs_to_weights, chapter.both_maps):
        radius, _ = make(settings.gamma, settings.slider_stops).sliders
        assert radius.start == settings.gamma and np.ptp(np.diff(radius.stops)) < 1e-9


def test_the_captions_can_be_checked_by_hand():
    def numbers(demo):
        caption = demo(0.5, 7).draw(0.7, 3).caption
        return map(float, re.findall(r"[0-9]+(?:\.[0-9]+)?", caption.partition("γ =")[2]))

    gamma, norm, first, second, *axes = numbers(chapter.weights_to_inputs)
    assert axes == pytest.approx([gamma * norm / first, gamma * norm / second], abs=0.01)
    gamma, reach, _, second, radius = numbers(chapter.inputs_to_weights)
    assert radius == pytest.approx(gamma * second / reach, abs=0.001)


def test_both_theorems_hold_for_a_softmax_classifier_of_digits(digits):
    """Its rows are the classes' means, less their own mean, so they sum to zero as those of a trained one do."""
    train = digits.parts["train"]
    inputs = train.images.flatten(1).double()
    means = torch.stack([inputs[train.labels == label].mean(0) for label in range(10)])
    *_, gap, _, needed = chapter.on_digits(means - means.mean(0), inputs, digits.test, 0.37).values()
    assert float(gap) < 1e-12 and float(needed) == 0.37


@pytest.mark.parametrize("layers", chapter.DEPTHS)
def test_a_search_of_a_deep_network_finds_a_flat_radius_in_the_range(layers):
    r, b = (float(chapter.GRID[changed].norm(dim=1).min()) for changed in chapter.changed_predictions(layers))
    low, high = first_layer.flat_radius_range(chapter.FIRST_LAYER, chapter.X, r)
    cell = float(chapter.SIDE[1] - chapter.SIDE[0])
    assert 0 < low - cell <= b <= high + cell


def assert_exact(found):
    assert max(found["input_gap"], found["weight_gap"]) < 1e-9
    assert min(found["input_effect"], found["weight_effect"]) > 0.01
    assert found["input_match"] <= 1 / found["guarantee"]


def test_the_translation_is_exact_in_the_perceptron(digits):
    found = chapter.on_perceptron(digits.parts["train"])
    assert_exact(found)
    assert found["weight_match"] <= found["largest"] / found["norm"]


def test_the_record_bears_out_what_the_chapter_says_of_the_vit():
    found = chapter.VIT
    assert_exact(found)
    assert found["rows"] == found["columns"] and found["input_match"] > 10 * found["norm"] and found["guarantee"] < 1e-6


def on_vit():
    """Makes the chapter's VIT. The model expects pixels in [−1, 1]."""
    from transformers import ViTForImageClassification

    # The eager attention rounds its softmax to float32.
    model = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224", attn_implementation="sdpa")
    photograph = torch.tensor(load_sample_image("flower.jpg")).permute(2, 0, 1)[None].double()
    image = F.interpolate(photograph, (224, 224), mode="bilinear", antialias=True) / 127.5 - 1
    name = "vit.embeddings.patch_embeddings.projection.weight"
    filters = model.double().get_parameter(name)

    def logits(weights, patches):
        pixels = F.fold(patches.T[None], 224, 16, stride=16)
        return functional_call(model, {name: weights.view_as(filters)}, pixels).logits

    return chapter.translated(logits, filters.flatten(1), F.unfold(image, 16, stride=16)[0].T)


@pytest.mark.system
def test_the_vit_gives_its_record_again():
    found = on_vit()
    assert_exact(found)
    # The gaps are rounding error, and another JPEG decoder may move the rest a little.
    assert found == pytest.approx(chapter.VIT, rel=0.05, abs=1e-9) and found["prediction"] == chapter.VIT["prediction"]
