# Paper 1 as published: 39,840 grid trials, its recipe, selection on accuracy, and a new test set for each repeat.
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
search: {strategy: grid, spaces: paper}
