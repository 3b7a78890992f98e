# The default profile: the whole book with no download. Like every profile, it lists what differs from defaults.yaml.
dataset: mnist5k
augmentations: [erm, augmix]   # `-p augmentations` names any others, and smooths them all
unsmoothed: augmix
flatness_draws: 20
flatness_budget: 100

datasets:
  mnist5k:                     # sized on ERM alone, by the gates on the book's protocol page
    model: slim
    epochs: 10
    batch_size: 64
    linf_radius: 0.2
