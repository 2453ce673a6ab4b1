# One small pretrained model, so nothing is searched.
convnext: {variant: convnext_atto, batch_size: 13, lr: 0.0004, weight_decay: 0.05, head_depth: 1}
