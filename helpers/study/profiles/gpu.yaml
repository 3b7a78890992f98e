# The main claims, with the paper's network on all of CIFAR-10. It is sized for about an hour of one H100, by arithmetic
# alone; `robustbook study --profile gpu --dry-run` times it on yours.
dataset: cifar10
augmentations: [erm, augmix]
model: wrn-40-2
epochs: 100
test_images: all
surface_images: 1000
surface_points: 15
corruption_images: all
attack_images: 1000
attack_iterations: 50
attack_queries: 200
threads: 2
