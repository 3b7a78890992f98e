# The paper's protocol, for GPUs. The book's protocol page lists the choices made where the paper is silent.
dataset: [cifar10, cifar100, tinyimagenet, pacs, vlcs, officehome]
augmentations: [erm, augmix+jsd, pixmix@fractals_and_fvis, randaugment, styleaug, cutout, fgsm]
max_image_size: auto
model: wrn-40-2
epochs: 400
test_images: all
flatness_draws: 100
surface_images: 1000
surface_points: 21
corruption_images: all
corruption_source: official
attack_images: all
attack_iterations: 70
attack_targets: 9
attack_queries: 1000
threads: 4

datasets:
  cifar100:
    augmentations: [erm, augmix+jsd, pixmix@fractals_and_fvis, randaugment, styleaug, cutout@8, fgsm]
  tinyimagenet:
    augmentations: [erm, augmix+jsd, pixmix@fractals_and_fvis, randaugment, styleaug@1, cutout]
    model: resnet18
  pacs: &domainbed
    augmentations: [erm, augmix+jsd, pixmix@fractals_and_fvis, randaugment, styleaug@1, cutout]
    label_smoothing: 0
    model: resnet50.tv_in1k    # torchvision's weights, as in DomainBed's published runs
    image_size: 224
    steps: 5001
    batch_size: 32
    optimizer: adam
    learning_rate: 5e-5
    weight_decay: 0
    freeze_batch_norm: true
    measures: [clean, domains]
  vlcs: *domainbed
  officehome: *domainbed
