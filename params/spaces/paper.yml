# Tables A2 and A3 of paper 1: 7,968 configurations per condition.
# Batch sizes are those that its text states, 128 stacks in 2D and 8 across levels.
vit:
  - &transformer
    variant: [vit_b_16, vit_l_16, vit_b_32, vit_l_32]
    optimizer: adamw
    lr: [0.00005, 0.0001, 0.0002, 0.0004, 0.0008, 0.0012, 0.0016, 0.0024]
    weight_decay: [0, 0.001, 0.005, 0.01, 0.02, 0.05, 0.08, 0.1]
    head_depth: [2, 3]
    head_hidden: [null, 128, 256, 512]
    batch_size: 128
  - &transformer_sgd
    <<: *transformer
    optimizer: sgd
    lr: [0.0016, 0.0032, 0.0048, 0.008, 0.012, 0.016, 0.024, 0.032]
    head_depth: 2
    head_hidden: 256
maxvit:
  - {<<: *transformer, variant: [maxvit_tiny, maxvit_small]}
  - {<<: *transformer_sgd, variant: [maxvit_tiny, maxvit_small]}
convnext:
  - &cnn
    variant: convnext_small
    optimizer: adamw
    lr: [0.0008, 0.0016]
    weight_decay: [0, 0.01, 0.05]
    head_depth: [2, 3, 4]
    head_hidden: [null, 256]
    dropout: [0.1, 0.2]
    activation: [gelu, relu]
    batch_size: 128
efficientnet:
  - {<<: *cnn, variant: efficientnet_v2_s}
vit3d:
  - &transformer3d
    <<: *transformer
    variant: [vit3d_t, vit3d_s, vit3d_b, vit3d_l]
    lr: [0.00001, 0.00003, 0.00005, 0.0001, 0.0002, 0.0003, 0.0005, 0.0008]
    batch_size: 8
  - &transformer3d_sgd
    <<: *transformer_sgd
    variant: [vit3d_t, vit3d_s, vit3d_b, vit3d_l]
    lr: [0.0003, 0.0008, 0.0016, 0.0032, 0.0048, 0.008, 0.012, 0.016]
    batch_size: 8
maxvit3d:
  - {<<: *transformer3d, variant: [maxvit3d_tiny, maxvit3d_small]}
  - {<<: *transformer3d_sgd, variant: [maxvit3d_tiny, maxvit3d_small]}
convnext3d: &cnn3d
  - {<<: *cnn, variant: [cnn3d_s, cnn3d_b], batch_size: 8}
  - <<: *cnn
    variant: [cnn3d_s, cnn3d_b]
    optimizer: sgd
    lr: [0.0048, 0.016]
    weight_decay: [0, 0.01]
    dropout: 0.1
    batch_size: 8
efficientnet3d: *cnn3d
