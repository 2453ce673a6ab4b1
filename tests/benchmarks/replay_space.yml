# The 144 configurations whose learning curves replay_curves.json holds.
convnext:
  variant: micro
  batch_size: 16
  lr: [0.0002, 0.0005, 0.001, 0.002, 0.004, 0.008]
  weight_decay: [0, 0.01, 0.05]
  head_depth: [2, 3]
  head_hidden: [null, 256]
  dropout: [0.1, 0.2]
