# SPIDER as a hospital would hold it: grades.csv, a folder of DICOM files for each patient, and no points.
cohort:
  sheet: grades.csv
  images: images
  conditions:
    pfirrmann: {column: Pfirrman grade, scale: [1=I, 2=II, 3=III, 4=IV, 5=V], sequence: Sagittal T2, site: disc}
    narrowing: {column: Disc narrowing, scale: [0=No, 1=Yes], sequence: Sagittal T2, site: disc}
    bulging: {column: Disc bulging, scale: [0=No, 1=Yes], sequence: Sagittal T2, site: disc}
split: {folds: 5, validation: 0.05}
families: [convnext]
repeats: 2
search: {spaces: laptop}
training:
  epochs: 8
  patience: null # a few validation patients cannot pick an epoch
  field_mm: 50
  context: true
  drop_path: 0.1
  class_weights: false
  readout: plain
robustness: {patients: 100}
bundle: {ensemble: true}
