# All eight families at their smallest width on the synthetic phantom: no data, no network, no GPU.
repeats: 2
phantom: {studies: 200}
split: {validation: 0.15, test: 0.25}
training: {epochs: 6, input_px: 32, field_mm: 28, test_time_augmentation: false}
search: {spaces: micro, budget_epochs: 18}
localisation: {finder_steps: 50, epochs: 25, width: 8}
comparison:
  conditions: [LSS, RSS]
  arms:
    One slice: {inputs: slice}
    Five-plane volume: {inputs: volume}
    Context across levels: {context: true}
    Sagittal only: {planes: sagittal}
    Both planes: {planes: fused}
