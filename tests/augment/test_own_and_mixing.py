import random

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torchvision.transforms import v2

from helpers import augment, models
from helpers.augment import methods
from helpers.data.dataset import Split
from tests.support import generator, photographs, trainer


def flat_images(count):
    """Image i is all one grey, and its label is that grey, as two probabilities."""
    greys = torch.linspace(0, 1, count)
    return greys.view(-1, 1, 1, 1).expand(-1, 3, 16, 16), torch.stack([greys, 1 - greys], 1)


EITHER = v2.RandomChoice([v2.CutMix(), v2.MixUp()])
CONTAINERS = [
    EITHER,
    v2.RandomApply(nn.ModuleList([v2.RandomHorizontalFlip(), EITHER]), p=1),
    v2.Compose([v2.RandomOrder([EITHER, v2.Compose([v2.RandomVerticalFlip()])]), EITHER]),
    nn.Sequential(v2.MixUp(), v2.RandomHorizontalFlip()),
]


@pytest.mark.parametrize("name", ["mixup", "cutmix", "mixup@0.2+cutmix", v2.MixUp(), v2.CutMix(), *CONTAINERS])
def test_the_label_is_mixed_as_the_image_is(name):
    images, labels = flat_images(50)
    mixed, targets = augment.get(name).with_labels(images, labels, generator())
    assert not torch.equal(targets, labels) and torch.equal(labels, flat_images(50)[1])
    torch.testing.assert_close(targets, torch.stack([mixed.mean((1, 2, 3)), 1 - mixed.mean((1, 2, 3))], 1))
    assert torch.equal(mixed, augment.get(name).with_labels(images, labels, generator())[0])


def own_shares(transform, count=1000):
    return transform(torch.zeros(count, 1, 24, 24), torch.eye(count))[1].diagonal()


def test_mixups_shares_are_beta_and_cutmixs_are_torchvisions():
    assert stats.kstest(own_shares(augment.get("mixup@0.4").with_labels), stats.beta(0.4, 0.4).cdf).pvalue > 0.01
    theirs = [v2.CutMix()(torch.zeros(2, 1, 128, 128), torch.eye(2))[1][0, 0] for _ in range(1000)]
    assert stats.ks_2samp(own_shares(augment.get("cutmix").with_labels), theirs).pvalue > 0.01


def test_training_meets_the_labels_that_a_users_function_gives():
    def all_zeros(images, labels):
        return images, torch.eye(2)[[0] * len(labels)]

    loop = trainer(models.build("tiny", 3, 2), Split(photographs(64), torch.arange(64) % 2), all_zeros)
    _, labels = loop.batches[0]
    assert labels[32:, 0].all() and not labels[:32, 0].all() and loop.step(*loop.batches[0]).isfinite()


def test_transforms_beside_mixup_still_draw_for_each_image():
    method = augment.get(v2.Compose([v2.MixUp(), v2.ColorJitter(0.5)]))
    images, labels = method.with_labels(torch.full((16, 3, 4, 4), 0.5), torch.eye(16), generator())
    assert len(images.unique()) == 16 and len(labels.diagonal().unique()) == 1


def noisy_shade(images):
    return torch.full_like(images, (random.random() + np.random.rand() + float(torch.rand(()))) / 3)


def test_a_users_function_draws_once_for_each_batch_and_repeats_at_any_step():
    split = Split(photographs(32, 8), torch.arange(32) % 2)
    ours, again, erm = (
        trainer(models.build("tiny", 3, 2), split, method, batch_size=8).batches
        for method in (noisy_shade, noisy_shade, "erm")
    )
    random.seed(0), np.random.seed(0)
    shades = [ours[step][0][4:].unique().item() for step in range(20)]
    assert (random.random(), np.random.rand()) == (random.Random(0).random(), np.random.RandomState(0).rand())
    assert len(set(shades)) == 20 and again[13][0][4:].unique().item() == shades[13]
    assert torch.equal(ours[13][0][:4], erm[13][0][:4])  # methods share their crops, which sharpens comparisons


def test_large_images_are_not_taken_in_pieces():
    images = torch.zeros(3, 3, 400, 400)
    assert len(augment.get(noisy_shade)(images)[:, 0, 0, 0].unique()) == 1
    assert (augment.get("mixup").with_labels(images, torch.eye(3), generator())[1].diagonal() < 1).all()


def test_a_torchvision_transform_gets_a_seeded_draw_for_each_image():
    copies = (photographs(1) / 255).expand(32, -1, -1, -1)
    method = augment.get(v2.Compose([v2.ColorJitter(0.5), v2.RandomRotation(30)]))
    before = torch.get_rng_state()
    first, again, other = (method(copies, generator(seed)) for seed in (0, 0, 1))
    assert len(first.unique(dim=0)) == 32 and torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_output_outside_the_range_of_pixels_is_named():
    with pytest.warns(UserWarning, match=r"Normalize returns images outside \[0, 1\]"):
        augment.get(v2.Normalize([0.5], [0.2]))(torch.rand(2, 1, 8, 8))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda images: images[:1], "of the shape it is given"),
        (lambda images, strength: images, "is called as"),
        ("mixup", "with_labels"),
        ("fgsm", "objective"),
    ],
)
def test_misuse_is_explained(method, message):
    with pytest.raises(ValueError, match=message):
        augment.get(method)(torch.rand(2, 1, 8, 8))


@pytest.mark.parametrize(
    "spellings",
    [
        ("ball@2", "Ball @ 2.0", "ball@4/2", "ball@2e0", "erm+ball@02"),
        ("randaugment", "randaugment@9.0"),
        ("augmix+fgsm+sam", "SAM@0.05 + fgsm@2/255 + augmix"),
        ("fgsm@4/255", "fgsm@8/510", f"fgsm@{4 / 255}"),
    ],
)
def test_a_method_has_one_spelling(spellings):
    found = {methods.parse(name).resolved() for name in spellings}
    assert [method.name for method in found] == [spellings[0]]
