# The paper's data sets at a size for two cores. Most of its networks stop short of fitting their data.
dataset: [cifar10, cifar10-subset, cifar100, pacs, tinyimagenet]
augmentations: [erm, augmix, pixmix@generated, randaugment, randconv, cutout]
model: lean
epochs: 10
batch_size: 64
precision: float32          # so that pieces from any processor can be compared
test_images: all
flatness_images: 128
corruption_images: 1000
corruption_source: regenerated
attack_images: 200
attack_iterations: 20
attack_queries: 100

datasets:
  cifar10:
    augmentations: [erm, augmix, pixmix@generated, randaugment, randconv, cutout, fgsm,
                    sam, ball@1, ball@3, ball@6, augmix+ball@3]
    unsmoothed: [sam, ball@1, ball@3, ball@6, augmix+ball@3]
    measures: [clean, flatness, surface, rescaling, translation, corruptions, domains, coverage, cloud,
               linf, l2, curves, control]
  cifar10-subset:           # few images for many epochs, so that the networks fit their training labels
    source: cifar10
    augmentations: erm
    train_images: 2000
    epochs: 120
    measures: [clean, flatness, corruptions, linf, l2, curves, control]
  cifar100:
    augmentations: [erm, augmix, pixmix@generated, randaugment, randconv, cutout@8, fgsm]
    epochs: 3
    measures: [clean, flatness, surface, corruptions, coverage, cloud, linf, l2, control]
  pacs:
    label_smoothing: 0
    model: resnet18.a1_in1k
    image_size: 64
    steps: 100
    batch_size: 8          # from each source domain
    optimizer: adam
    learning_rate: 3e-4    # the best of three short ERM runs, on the source domains' validation images
    weight_decay: 0
    freeze_batch_norm: true
    validate_every: 50
    test_images: 1000
    flatness_images: 16
    flatness_draws: 8
    measures: [clean, flatness, domains]
  tinyimagenet:
    label_smoothing: 0
    image_size: 32
    epochs: 2
    measures: [clean, corruptions]
