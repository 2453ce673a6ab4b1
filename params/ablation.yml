# cpu.yml's backbone with the default recipe at half the resolution, for speed, then one change at a time.
families: [convnext]
repeats: 1
training: {epochs: 8, select_on: log_loss, input_px: 32}
search: {spaces: laptop}
comparison:
  arms:
    One slice: {inputs: slice}
    One slice, cropped in pixels: {inputs: crop}
    Five-plane volume: {inputs: volume}
    Context across levels: {context: true}
    A wider field: {field_mm: 44}
    Longer, with stochastic depth: {epochs: 14, drop_path: 0.2}
    No mirroring: {mirror: false}
    No augmentation: {augment: false}
    No class weights: {class_weights: false}
    No weight averaging: {average_weights: false}
    No test-time augmentation: {test_time_augmentation: false}
