# The cheapest study that shows the paper's Table 1: about an hour of two cores. Its runs are those of part E in
# curvature.yaml, where the weight decay has acted and every method fits its images.
dataset: cifar10
augmentations: [nocrop, erm, augmix, pixmix@generated, randaugment, randconv, cutout]
label_smoothing: 0
model: deep
train_images: 1000
epochs: 800
batch_size: 64
weight_decay: 2.5e-3
precision: float32          # so that pieces from any processor can be compared
measures: [clean, flatness, corruptions]
test_images: all
flatness_draws: 20
corruption_images: 1000
corruption_source: regenerated
