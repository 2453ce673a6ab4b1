# Paper 1's recipe and all eight families, scaled down to two cores: half the image side, and 8 epochs in place of 50.
repeats: 1
split: {redraw_test: true}
training:
  epochs: 8
  input_px: 32
  select_on: accuracy
  inputs: crop
  mirror: false
  augment: false
  class_weights: false
  readout: plain
  shared_head: false
  warm_up: 0
  average_weights: false
  test_time_augmentation: false
search: {spaces: winners_cpu}
runner: {keep_weights: none}
comparison: # each arm repeats a winner for LFN with one change
  family: convnext3d
  conditions: [LFN]
  arms:
    ConvNeXt-3D with AdamW: {optimizer: adamw}
    ViT with AdamW:
      {family: vit, variant: vit_tiny, batch_size: 32, optimizer: adamw, weight_decay: 0.005, head_hidden: 256}
    ConvNeXt from random weights:
      {family: convnext, variant: convnext_atto, batch_size: 32, optimizer: adamw, lr: 0.0008, activation: relu,
       pretrained: false}
