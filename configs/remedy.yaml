# An overlay against the hole, for classifiers with up to a few thousand examples: give it as a second --config.
# docs/remedies.md has what it mends and costs.
model:
  class_path: RandomisedPriorEnsemble
  init_args:
    prior_weight: 3.0
    optimizer:
      class_path: SGD
      init_args: {lr: 0.1, momentum: 0.9, weight_decay: 0.01}
data:
  standardise_each: images
trainer:
  gradient_clip_val: 0.5
  gradient_clip_algorithm: norm
