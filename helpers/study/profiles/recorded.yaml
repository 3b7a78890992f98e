# The plan of the first study. The book's protocol page gives its questions, and the gates that set these sizes.
# It was fixed before the first run: list any change on that page.
dataset: [cifar10-subset, cifar10-sweep, cifar10, pacs, cifar100-subset, tinyimagenet-subset]
augmentations: [erm, augmix, pixmix@generated, randaugment, randconv, cutout]
model: deep
batch_size: 64
precision: float32          # so that seeds from any processor can be compared
test_images: all
flatness_images: 4000
flatness_draws: 20
surface_images: 1000
corruption_images: 1000
corruption_source: regenerated
attack_images: 400
attack_iterations: 50
attack_targets: 3
attack_queries: 200

datasets:
  # Part A asks every question but that of unseen domains.
  cifar10-subset:
    source: cifar10
    train_images: 4000
    epochs: 80
    seeds: 8
    augmentations: [erm, augmix, pixmix@generated, randaugment, randconv, cutout, fgsm, sam, ball, nocrop]
    unsmoothed: [sam, ball, nocrop]
    measures: [clean, flatness, matched_flatness, surface, rescaling, translation, corruptions, coverage, cloud,
               linf, l2, control, transfer, distance, lines]
  # Part A's ERM more closely. It shares that section's networks at 0 and 0.1.
  cifar10-sweep:
    source: cifar10
    train_images: 4000
    epochs: 80
    seeds: 8
    augmentations: erm
    label_smoothing: [0, 0.03, 0.1, 0.3]
    measures: [clean, linf, curves, distance, printed_l2]
  # Part B asks whether the answers survive at an error near the paper's. Its seeds share their starting weights.
  cifar10:
    model: resnet20.cifar10
    epochs: 2
    learning_rate: 0.02
    augmentations: [erm, augmix, pixmix@generated, randaugment, randconv, cutout, sam, ball]
    label_smoothing: 0
    flatness_images: 20000
    measures: [clean, flatness, corruptions, printed_l2]
  # Part C asks about unseen domains.
  pacs:
    label_smoothing: 0
    model: resnet18.tv_in1k
    image_size: 128
    steps: 500
    batch_size: 8           # from each source domain
    optimizer: adam
    learning_rate: 5e-5
    weight_decay: 0
    freeze_batch_norm: true
    validate_every: 100
    measures: [clean, domains]
  # Part D.
  cifar100-subset:
    source: cifar100
    train_images: 3000
    epochs: 100
    augmentations: [erm, augmix, pixmix@generated, randaugment, randconv, cutout@8]
    unsmoothed: [augmix, pixmix@generated, randaugment, randconv, cutout@8]
    measures: [clean, flatness, corruptions, linf, l2, control, transfer]
  tinyimagenet-subset:
    source: tinyimagenet
    image_size: 32
    train_images: 3000
    epochs: 100
    unsmoothed: [augmix, pixmix@generated, randaugment, randconv, cutout]
    measures: [clean, flatness, corruptions, linf, l2, control, transfer]
