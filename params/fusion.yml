# Either plane against both, on a phantom in which each plane holds part of the evidence.
conditions: [SCS]
families: [convnext]
repeats: 2
phantom: {studies: 200, quirks: false, plane_gap_sd: 0.6}
split: {validation: 0.15, test: 0.25}
training: {epochs: 20, patience: 20, input_px: 32, field_mm: 28, planes: fused, select_on: log_loss}
search: {spaces: micro, budget_epochs: 20}
localisation: {epochs: 25, width: 8}
comparison:
  repeats: 2
  arms:
    Sagittal only: {planes: sagittal}
    Axial only: {planes: axial}
