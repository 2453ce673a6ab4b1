# Runs every notebook on a tiny phantom, to show that it works. Its models learn next to nothing.
families: [convnext, convnext3d]
repeats: 2
phantom: {studies: 32}
split: {validation: 0.2, test: 0.25}
training: {epochs: 2, input_px: 32, test_time_augmentation: false}
search: {spaces: micro, budget_epochs: 4}
localisation: {finder_steps: 4, epochs: 60, width: 8}
comparison:
  conditions: [SCS]
  arms:
    Both planes: {planes: fused}
evaluation: {resamples: 50}
conformal: {splits: 20, alphas: [0.1, 0.2]}
