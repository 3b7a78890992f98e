import math

import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn import functional as F

from helpers import measure
from helpers.measure.estimate import mean_over_draws
from helpers.measure.sampling import Sampler
from helpers.models.networks import Tempered
from helpers.theory.linear import fit
from tests.support import generator


def blobs(count, seed):
    """Three classes that hardly overlap, so that a few hard examples carry the curvature."""
    labels = torch.arange(count) % 3
    noise = torch.randn(count, 4, generator=generator(seed))
    return (0.2 + 0.6 * F.one_hot(labels, 4) + 0.17 * noise).clamp(0, 1).view(-1, 1, 2, 2), labels


@pytest.fixture(scope="module")
def fitted():
    images, labels = blobs(300, seed=1000)
    layer = nn.Linear(4, 3, bias=False)
    layer.weight.data = fit(images.flatten(1), labels)
    return nn.Sequential(nn.Flatten(), layer)


def test_the_errors_of_plain_means_are_scipys(fitted):
    images, labels = blobs(200, seed=0)
    clean = measure.evaluate(fitted, images, labels)
    attacked = measure.adversarial(fitted, images, labels, radius=0.1, iterations=2, queries=0)
    torch.testing.assert_close(
        clean.per_image["loss"].float(), F.cross_entropy(fitted(images), labels, reduction="none")
    )
    assert list(attacked.per_image) == ["pgd_loss", "pgd_error", "worst_error"]
    for found in (clean, attacked):
        assert "per_image" not in repr(found)
        for name, values in found.per_image.items():
            assert values.shape == (200,)
            assert float(values.mean()) == getattr(found, name)
            assert found.standard_error[name] == pytest.approx(stats.sem(values.numpy()))


def test_no_errors_and_a_single_image_claim_no_certainty(fitted):
    images, _ = blobs(20, seed=0)
    labels = fitted(images).argmax(1)
    assert measure.evaluate(fitted, images, labels).standard_error["error"] == 1 / 20
    assert measure.evaluate(fitted, images[:1], labels[:1]).standard_error["loss"] == math.inf
    assert measure.flatness(fitted, images[:1], labels[:1], draws=4).standard_error["trace"] == math.inf


@pytest.mark.system
@pytest.mark.parametrize("budget", [1000, 128], ids=["whole", "sampled"])
def test_standard_errors_of_flatness_match_the_spread_over_samples(fitted, budget):
    results = [
        measure.flatness(fitted, *blobs(900, seed), seed, draws=20, budget=budget, batch_size=900) for seed in range(24)
    ]
    for name in results[0].standard_error:
        spread = torch.tensor([getattr(found, name) for found in results]).std()
        claimed = torch.tensor([found.standard_error[name] for found in results]).square().mean().sqrt()
        assert 0.5 < spread / claimed < 1.5, name
        assert results[0].per_image[name].shape == (900,)
        assert float(results[0].per_image[name].mean()) == getattr(results[0], name)


def test_a_budget_keeps_the_values_of_the_whole_sample(fitted):
    images, labels = blobs(2000, seed=0)
    whole = measure.flatness(fitted, images, labels, draws=40, budget=2000, batch_size=2000)
    sampled = measure.flatness(fitted, images, labels, draws=40)
    for name, error in whole.standard_error.items():
        assert getattr(sampled, name) == pytest.approx(getattr(whole, name), abs=2 * error), name
    p = fitted(images).detach().softmax(1)
    closed_form = ((1 - p.square().sum(1)) * images.flatten(1).square().sum(1)).mean()
    assert sampled.trace == pytest.approx(float(closed_form), rel=0.04)


def test_a_sample_that_few_images_carry_is_too_small(fitted):
    assert len(measure.flatness(fitted, *blobs(10, seed=0), draws=4).too_few) == 9
    assert "trace" in measure.flatness(fitted, *blobs(60, seed=0), draws=4).too_few
    assert measure.flatness(fitted, *blobs(2000, seed=0), batch_size=2000).too_few == ()


def test_the_matched_traces_sample_follows_the_tempered_confidence(fitted):
    """So overconfident a model's own probabilities hide the images that carry the tempered curvature."""
    images, labels = blobs(2000, seed=0)
    exact = measure.flatness(fitted, images, labels, only="matched_trace", budget=2000).matched_trace
    for seed in range(3):
        found = measure.flatness(Tempered(fitted, 0.01), images, labels, seed, only="matched_trace", budget=128)
        assert found.matched_trace == pytest.approx(exact, rel=0.08)


@pytest.mark.parametrize("importance", [[100, 50, *range(10)], [0] * 12, [1] + [0] * 11])
def test_every_image_is_weighted_one_on_average(importance):
    sampler = Sampler(torch.tensor(importance).double(), 5, uniform=0.3)
    source = generator()
    samples = [sampler.draw(source) for _ in range(2000)]
    weights = torch.stack([sample.per_image(torch.ones(5)) for sample in samples])
    assert all(len(sample.rows.unique()) == 5 for sample in samples)
    assert weights.mean(0).tolist() == pytest.approx([1] * 12, abs=0.15)
    assert (weights[:, 0] == 1).all() == (importance[0] > 0)


def test_a_table_of_draws_counts_each_source_of_variance_once():
    table = 0.1 * torch.randn(400, 1) + 0.1 * torch.randn(500) + 3 * torch.randn(400, 500)
    expected = math.sqrt(0.01 / 400 + 0.01 / 500 + 9 / 200_000)
    assert mean_over_draws(table).standard_error == pytest.approx(expected, rel=0.08)
