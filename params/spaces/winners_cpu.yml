# The settings of `winners.yml`, on variants that two cores can train. ViT, ConvNeXt and EfficientNet have ImageNet
# weights, and the others start from random ones. Across levels the batch is the 8 stacks of paper 1's text. In 2D it is
# a quarter of its 128, so that the short schedule has about as many steps as its runs. MaxViT's rates of 0.0001 and
# below need ImageNet weights, so RFN and RSS take the settings of LFN and LSS.
vit:
  - {condition: SCS, variant: vit_tiny, batch_size: 32, lr: 0.0001, head_depth: 3, head_hidden: 512}
  - {condition: LFN, variant: vit_tiny, batch_size: 32, optimizer: sgd, lr: 0.016, weight_decay: 0.005,
     head_hidden: 256}
  - {condition: RFN, variant: vit_tiny, batch_size: 32, lr: 0.0002, head_hidden: 512}
  - {condition: LSS, variant: vit_tiny, batch_size: 32, lr: 0.0001, weight_decay: 0.001, head_hidden: 128}
  - {condition: RSS, variant: vit_tiny, batch_size: 32, lr: 0.0001, weight_decay: 0.01, head_hidden: 256}
maxvit:
  - {condition: SCS, variant: micro, batch_size: 32, lr: 0.0008, weight_decay: 0.005, head_depth: 3, head_hidden: 128}
  - {condition: LFN, variant: micro, batch_size: 32, lr: 0.0012, head_hidden: 128}
  - {condition: RFN, variant: micro, batch_size: 32, lr: 0.0012, head_hidden: 128}
  - {condition: LSS, variant: micro, batch_size: 32, lr: 0.0024, weight_decay: 0.05, head_hidden: 128}
  - {condition: RSS, variant: micro, batch_size: 32, lr: 0.0024, weight_decay: 0.05, head_hidden: 128}
convnext:
  - {condition: SCS, variant: convnext_atto, batch_size: 32, lr: 0.0008, head_depth: 3}
  - {condition: LFN, variant: convnext_atto, batch_size: 32, lr: 0.0008, activation: relu}
  - {condition: RFN, variant: convnext_atto, batch_size: 32, lr: 0.0008, weight_decay: 0.01, head_depth: 4,
     activation: relu}
  - {condition: LSS, variant: convnext_atto, batch_size: 32, lr: 0.0008, weight_decay: 0.05, dropout: 0.2,
     activation: relu}
  - {condition: RSS, variant: convnext_atto, batch_size: 32, lr: 0.0016, weight_decay: 0.05, head_depth: 4,
     dropout: 0.2}
efficientnet:
  - {condition: SCS, variant: efficientnet_b0, batch_size: 32, lr: 0.0016, head_depth: 4, head_hidden: 256}
  - {condition: LFN, variant: efficientnet_b0, batch_size: 32, lr: 0.0016, weight_decay: 0.05, head_depth: 4,
     head_hidden: 256, activation: relu}
  - {condition: RFN, variant: efficientnet_b0, batch_size: 32, lr: 0.0016, weight_decay: 0.05, head_depth: 4,
     head_hidden: 256, dropout: 0.2}
  - {condition: LSS, variant: efficientnet_b0, batch_size: 32, lr: 0.0016, weight_decay: 0.01, head_depth: 4,
     head_hidden: 256, activation: relu}
  - {condition: RSS, variant: efficientnet_b0, batch_size: 32, lr: 0.0008, weight_decay: 0.05, head_depth: 3,
     activation: relu}
vit3d:
  - {condition: SCS, variant: vit3d_t, batch_size: 8, lr: 0.0005, weight_decay: 0.001, head_depth: 3, head_hidden: 128}
  - {condition: LFN, variant: vit3d_t, batch_size: 8, lr: 0.0008, weight_decay: 0.02, head_depth: 3, head_hidden: 512}
  - {condition: RFN, variant: vit3d_t, batch_size: 8, lr: 0.0005, weight_decay: 0.005, head_depth: 3, head_hidden: 256}
  - {condition: LSS, variant: vit3d_t, batch_size: 8, lr: 0.0003, weight_decay: 0.005, head_depth: 3, head_hidden: 512}
  - {condition: RSS, variant: vit3d_t, batch_size: 8, lr: 0.0003, weight_decay: 0.01, head_depth: 3, head_hidden: 512}
maxvit3d:
  - {condition: SCS, variant: micro, batch_size: 8, lr: 0.0003, weight_decay: 0.001, head_hidden: 256}
  - {condition: LFN, variant: micro, batch_size: 8, lr: 0.0003, weight_decay: 0.02, head_depth: 3, head_hidden: 256}
  - {condition: RFN, variant: micro, batch_size: 8, lr: 0.0005, weight_decay: 0.08, head_depth: 3, head_hidden: 256}
  - {condition: LSS, variant: micro, batch_size: 8, lr: 0.0001, weight_decay: 0.001}
  - {condition: RSS, variant: micro, batch_size: 8, lr: 0.0003}
convnext3d:
  - {condition: SCS, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016, activation: relu}
  - {condition: LFN, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016}
  - {condition: RFN, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016, head_depth: 4, head_hidden: 256}
  - {condition: LSS, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016, activation: relu}
  - {condition: RSS, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016, head_hidden: 256, activation: relu}
efficientnet3d:
  - {condition: SCS, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016}
  - {condition: LFN, variant: cnn3d_s, batch_size: 8, lr: 0.0016, weight_decay: 0.05, head_depth: 3, head_hidden: 256}
  - {condition: RFN, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016, activation: relu}
  - {condition: LSS, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.0048, activation: relu}
  - {condition: RSS, variant: cnn3d_s, batch_size: 8, lr: 0.0008, weight_decay: 0.05, head_depth: 4, head_hidden: 256,
     dropout: 0.2, activation: relu}
