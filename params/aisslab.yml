# AISSLab's whole sagittal stacks with four-grade foraminal labels, over five folds. The annotators' points train the
# localiser and the choice of slice, and test patients are graded at both theirs and the automatic ones.
# With `--set cohort.points=null` the cohort has no points at all.
cohort:
  sheet: grades.csv
  points: points.csv
  conditions:
    left_foramen: {scale: &grades [0=Normal, 1=Mild, 2=Moderate, 3=Severe], sequence: Sagittal T2, site: foramen, side: left}
    right_foramen: {scale: *grades, sequence: Sagittal T2, site: foramen, side: right}
split: {folds: 5, validation: 0.04}
families: [convnext]
repeats: 1
search: {spaces: laptop}
training:
  epochs: 10
  patience: null # a few validation patients cannot pick an epoch
  inputs: slice
  slices: 3
  field_mm: 40
  context: true
  drop_path: 0.2
  frozen_stem: true
  readout: ordinal
robustness: {patients: 20}
localisation: {finder_steps: 100, epochs: 40, width: 16}
bundle: {ensemble: true}
