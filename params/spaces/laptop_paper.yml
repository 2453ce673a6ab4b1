# cpu.yml's backbone with the settings of paper 1's ConvNeXt winner for LSS. The batch keeps its 11 steps an epoch
# on a cohort of about 590 studies; on the full data it is 128.
convnext: {variant: convnext_atto, batch_size: 38, lr: 0.0008, weight_decay: 0.05, dropout: 0.2, activation: relu}
