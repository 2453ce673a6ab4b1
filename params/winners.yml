# Paper 1's tables without its search: its 40 published winners, retrained with its recipe. One GPU is enough.
split: {redraw_test: true}
training:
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
search: {spaces: winners}
