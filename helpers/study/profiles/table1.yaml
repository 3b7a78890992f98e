# The paper's Table 1 at its own scale, with both readings of its baseline: no augmentation at all, and crops with flips.
# It has never run on a GPU, nor for more than a few steps anywhere. `-p train_images 5000` cuts it to a tenth.
dataset: cifar100
augmentations: [nocrop, erm, cutout@8, augmix]
label_smoothing: 0
model: wrn-40-2
epochs: 400
track: 10
measures: [clean, flatness, normalised, corruptions]
test_images: all
corruption_images: 1000
threads: 2
