# Every setting, with the value that it has unless a profile or a parameter gives another.

# The grid: one run for each combination
dataset: mnist5k            # names, folders or .npz files
augmentations: [erm, augmix, pixmix, randaugment, randconv, cutout, fgsm,
                sam, ball@1.5, ball@3, augmix+ball@1.5]
label_smoothing: [0, 0.1]
# These get only the least smoothing. Setting `augmentations` clears the list.
unsmoothed: [sam, ball@1.5, ball@3, augmix+ball@1.5]
seeds: 3                    # how many, or a list such as [0, 7]
held_out: all               # for a data set of domains: which ones to leave out in turn

# Data
source: auto                # where the data set is, if its name does not say
image_size: auto            # resize every image to this square
max_image_size: 64          # resize only larger images
train_images: all
flip: auto                  # auto mirrors the published photographs, and never digits or your own data

# Training. Any of these may be a list, and so may image_size, train_images and flip: each is then an axis of the grid.
model: tiny                 # slim, lean, deep, wrn-40-2, resnet20.cifar10, resnet50.a1_in1k, ... or file.py:function
epochs: 12
steps: auto                 # in place of epochs
batch_size: 128             # for each source domain
optimizer: sgd              # or adam
learning_rate: 0.1
weight_decay: 5e-4
augmented_share: 0.5        # of each batch; under fgsm, the share that is attacked. jsd augments it all
freeze_batch_norm: false
validate_every: 300         # steps between checks on the source domains, when one is held out
precision: auto             # float32 or bfloat16; measurements are always float32

# Measurements
measures: all               # or a list, such as [clean, flatness, linf]
track: 0                    # at how many points of training to record the errors, the weight norm and the curvature
test_images: 1000
flatness_images: all        # training images. A few hard ones carry the curvature, so a small sample misleads
flatness_draws: 40
flatness_budget: 256        # of those images, how many get more than a forward pass; the hard ones are favoured
flatness_estimators: converged   # paper: 20 power steps and 10 probes
surface_images: 100         # and at most flatness_images
surface_points: 9
corruption_images: 100
corruption_source: auto     # official downloads the archive; auto uses it if present; or regenerated
attack_images: 100
linf_radius: auto           # 0.05 for mnist5k, 3/255 for tinyimagenet, otherwise 8/255
linf_steps: auto            # 3 for tinyimagenet, otherwise 7
linf_step_size: auto        # radius / 4, or radius / steps if that is longer
l2_radius: auto             # 1 for mnist5k, otherwise 0.5
l2_steps: 20
l2_step_size: auto          # 2.5 * radius / steps; the paper prints 1/800
attack_iterations: 15       # for each margin attack
attack_targets: 2
attack_queries: 50

# Where and how runs execute. These are no part of a run's identity.
device: auto                # cpu, cuda, cuda:N or mps
step_mode: auto             # eager, graph or compile; auto replays a built-in network's steps as a CUDA graph
threads: 1                  # for each run; results repeat bit for bit at the same number
checkpoint_seconds: 60

# The linear demos
gamma: 0.5
epsilon: 0.1
slider_stops: 7
