# The configuration that paper 1's search selected for each family and condition (published). Source: the results in
# github.com/trincema-research/medical-imaging-pipelines. Dropout is 0.1 and the activation GELU unless stated.
vit:
  - {condition: SCS, variant: vit_b_16, batch_size: 256, optimizer: adamw, lr: 0.0001,
     weight_decay: 0, head_depth: 3, head_hidden: 512}
  - {condition: LFN, variant: vit_b_16, batch_size: 256, optimizer: sgd, lr: 0.016,
     weight_decay: 0.005, head_depth: 2, head_hidden: 256}
  - {condition: RFN, variant: vit_b_16, batch_size: 256, optimizer: adamw, lr: 0.0002,
     weight_decay: 0, head_depth: 2, head_hidden: 512}
  - {condition: LSS, variant: vit_b_16, batch_size: 256, optimizer: adamw, lr: 0.0001,
     weight_decay: 0.001, head_depth: 2, head_hidden: 128}
  - {condition: RSS, variant: vit_l_32, batch_size: 256, optimizer: adamw, lr: 0.0001,
     weight_decay: 0.01, head_depth: 2, head_hidden: 256}
maxvit:
  - {condition: SCS, variant: maxvit_tiny, batch_size: 128, optimizer: adamw, lr: 0.0008,
     weight_decay: 0.005, head_depth: 3, head_hidden: 128}
  - {condition: LFN, variant: maxvit_small, batch_size: 128, optimizer: adamw, lr: 0.0012,
     weight_decay: 0, head_depth: 2, head_hidden: 128}
  - {condition: RFN, variant: maxvit_small, batch_size: 128, optimizer: adamw, lr: 0.00005,
     weight_decay: 0.1, head_depth: 2, head_hidden: 512}
  - {condition: LSS, variant: maxvit_small, batch_size: 128, optimizer: adamw, lr: 0.0024,
     weight_decay: 0.05, head_depth: 2, head_hidden: 128}
  - {condition: RSS, variant: maxvit_small, batch_size: 128, optimizer: adamw, lr: 0.0001,
     weight_decay: 0.1, head_depth: 2, head_hidden: 512}
convnext:
  - {condition: SCS, variant: convnext_small, batch_size: 128, optimizer: adamw, lr: 0.0008,
     weight_decay: 0, head_depth: 3}
  - {condition: LFN, variant: convnext_small, batch_size: 128, optimizer: adamw, lr: 0.0008,
     weight_decay: 0, head_depth: 2, activation: relu}
  - {condition: RFN, variant: convnext_small, batch_size: 128, optimizer: adamw, lr: 0.0008,
     weight_decay: 0.01, head_depth: 4, activation: relu}
  - {condition: LSS, variant: convnext_small, batch_size: 128, optimizer: adamw, lr: 0.0008,
     weight_decay: 0.05, head_depth: 2, dropout: 0.2, activation: relu}
  - {condition: RSS, variant: convnext_small, batch_size: 128, optimizer: adamw, lr: 0.0016,
     weight_decay: 0.05, head_depth: 4, dropout: 0.2}
efficientnet:
  - {condition: SCS, variant: efficientnet_v2_s, batch_size: 128, optimizer: adamw, lr: 0.0016,
     weight_decay: 0, head_depth: 4, head_hidden: 256}
  - {condition: LFN, variant: efficientnet_v2_s, batch_size: 128, optimizer: adamw, lr: 0.0016,
     weight_decay: 0.05, head_depth: 4, head_hidden: 256, activation: relu}
  - {condition: RFN, variant: efficientnet_v2_s, batch_size: 128, optimizer: adamw, lr: 0.0016,
     weight_decay: 0.05, head_depth: 4, head_hidden: 256, dropout: 0.2}
  - {condition: LSS, variant: efficientnet_v2_s, batch_size: 128, optimizer: adamw, lr: 0.0016,
     weight_decay: 0.01, head_depth: 4, head_hidden: 256, activation: relu}
  - {condition: RSS, variant: efficientnet_v2_s, batch_size: 128, optimizer: adamw, lr: 0.0008,
     weight_decay: 0.05, head_depth: 3, activation: relu}
vit3d:
  - {condition: SCS, variant: vit3d_t, batch_size: 256, optimizer: adamw, lr: 0.0005,
     weight_decay: 0.001, head_depth: 3, head_hidden: 128}
  - {condition: LFN, variant: vit3d_b, batch_size: 256, optimizer: adamw, lr: 0.0008,
     weight_decay: 0.02, head_depth: 3, head_hidden: 512}
  - {condition: RFN, variant: vit3d_l, batch_size: 256, optimizer: adamw, lr: 0.0005,
     weight_decay: 0.005, head_depth: 3, head_hidden: 256}
  - {condition: LSS, variant: vit3d_s, batch_size: 256, optimizer: adamw, lr: 0.0003,
     weight_decay: 0.005, head_depth: 3, head_hidden: 512}
  - {condition: RSS, variant: vit3d_b, batch_size: 256, optimizer: adamw, lr: 0.0003,
     weight_decay: 0.01, head_depth: 3, head_hidden: 512}
maxvit3d:
  - {condition: SCS, variant: maxvit3d_tiny, batch_size: 128, optimizer: adamw, lr: 0.0003,
     weight_decay: 0.001, head_depth: 2, head_hidden: 256}
  - {condition: LFN, variant: maxvit3d_small, batch_size: 128, optimizer: adamw, lr: 0.0003,
     weight_decay: 0.02, head_depth: 3, head_hidden: 256}
  - {condition: RFN, variant: maxvit3d_small, batch_size: 128, optimizer: adamw, lr: 0.0005,
     weight_decay: 0.08, head_depth: 3, head_hidden: 256}
  - {condition: LSS, variant: maxvit3d_tiny, batch_size: 128, optimizer: adamw, lr: 0.0001,
     weight_decay: 0.001, head_depth: 2}
  - {condition: RSS, variant: maxvit3d_small, batch_size: 128, optimizer: adamw, lr: 0.0003,
     weight_decay: 0, head_depth: 2}
convnext3d:
  - {condition: SCS, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016,
     weight_decay: 0, head_depth: 2, activation: relu}
  - {condition: LFN, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016,
     weight_decay: 0, head_depth: 2}
  - {condition: RFN, variant: cnn3d_b, batch_size: 8, optimizer: sgd, lr: 0.016,
     weight_decay: 0, head_depth: 4, head_hidden: 256}
  - {condition: LSS, variant: cnn3d_b, batch_size: 8, optimizer: sgd, lr: 0.016,
     weight_decay: 0, head_depth: 2, activation: relu}
  - {condition: RSS, variant: cnn3d_b, batch_size: 8, optimizer: sgd, lr: 0.016,
     weight_decay: 0, head_depth: 2, head_hidden: 256, activation: relu}
efficientnet3d:
  - {condition: SCS, variant: cnn3d_b, batch_size: 8, optimizer: sgd, lr: 0.016,
     weight_decay: 0, head_depth: 2}
  - {condition: LFN, variant: cnn3d_b, batch_size: 8, optimizer: adamw, lr: 0.0016,
     weight_decay: 0.05, head_depth: 3, head_hidden: 256}
  - {condition: RFN, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.016,
     weight_decay: 0, head_depth: 2, activation: relu}
  - {condition: LSS, variant: cnn3d_s, batch_size: 8, optimizer: sgd, lr: 0.0048,
     weight_decay: 0, head_depth: 2, activation: relu}
  - {condition: RSS, variant: cnn3d_b, batch_size: 8, optimizer: adamw, lr: 0.0008,
     weight_decay: 0.05, head_depth: 4, head_hidden: 256, dropout: 0.2, activation: relu}
