# A first result in minutes on two cores: one short run of a small pretrained ConvNeXt at 32 pixels, and no bundle.
families: [convnext]
repeats: 1
training: {epochs: 4, patience: null, select_on: log_loss, input_px: 32, frozen_stem: true}
search: {spaces: laptop}
robustness: {patients: 30}
runner: {keep_weights: none}
localisation: {finder_steps: 300, epochs: 8, width: 16} # for a bundle, if the weights are kept after all
