# The improved recipe on a laptop: one small pretrained ConvNeXt, no search, three repeats.
families: [convnext]
repeats: 3
training:
  epochs: 6
  patience: null
  select_on: log_loss
  slices: 3
  field_mm: 40
  context: true
  drop_path: 0.2
  frozen_stem: true
  readout: ordinal
search: {spaces: laptop}
robustness: {patients: 50}
localisation: {finder_steps: 300, epochs: 8, width: 16}
