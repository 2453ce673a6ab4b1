# Every family at a width that trains in seconds on one CPU core, from scratch.
vit: &micro
  variant: micro
  batch_size: 8
  lr: [0.001, 0.003, 0.006]
  weight_decay: [0, 0.05]
  head_depth: [1, 2]
maxvit: *micro
convnext: *micro
efficientnet: *micro
vit3d: *micro
maxvit3d: *micro
convnext3d: *micro
efficientnet3d: *micro
