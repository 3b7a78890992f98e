# The plan of the second recorded study, on the paper's Table 1. The book's protocol page gives its questions and gates.
# It was fixed before the first run: list any change on that page. Run it seed by seed, as CONTRIBUTING.md shows.
dataset: [cifar10-decayed, cifar10-attacked, cifar10-map, cifar100-decayed, cifar10-causes, cifar10-long]
model: deep
train_images: 1000
epochs: 800
batch_size: 64
weight_decay: 2.5e-3
precision: float32          # so that seeds from any processor can be compared
label_smoothing: 0
seeds: 4
measures: [clean, flatness, normalised, corruptions]
test_images: all
flatness_draws: 20
corruption_images: 1000
corruption_source: regenerated
attack_images: 400
attack_iterations: 50
attack_targets: 3
attack_queries: 200

# Sections share a run wherever their settings agree.
datasets:
  # Part E: the paper's regime, where the decay has acted and the networks fit.
  cifar10-decayed:
    source: cifar10
    augmentations: [nocrop, erm, augmix, pixmix@generated, randaugment, randconv, cutout]
    seeds: 8
    track: 10
  cifar10-attacked:
    source: cifar10
    augmentations: [erm, augmix]
    label_smoothing: [0, 0.1]
    seeds: 8
    track: 10
    measures: [clean, flatness, normalised, corruptions, linf, curves, distance]
  # Part F: where the sign turns.
  cifar10-map:
    source: cifar10
    augmentations: [nocrop, erm, cutout]
    weight_decay: [1e-4, 5e-4, 2.5e-3]
    epochs: [100, 800]
  # Part G: the paper's data set. Every arm fits all 1,000 images, on the gate's seed.
  cifar100-decayed:
    source: cifar100
    augmentations: [nocrop, erm, augmix, cutout@8]
  # Part H: the theory's own augmentation, and flatness without any. SAM's larger radius is the least that met its gate.
  cifar10-causes:
    source: cifar10
    augmentations: [nocrop, ball@1.5+nocrop, ball@3+nocrop, ball@6+nocrop, erm, sam, sam@0.2]
    measures: [clean, flatness, normalised, corruptions, balls]
  # Part I: the paper's own decay, for enough steps to accumulate 10.
  cifar10-long:
    source: cifar10
    augmentations: [nocrop, erm, cutout]
    weight_decay: 5e-4
    epochs: 2700
    seeds: 3
