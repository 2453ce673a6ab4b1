"""Build the encoder of any variant: (N, C, H, W) images to (N, D) features."""

import copy
from functools import lru_cache, partial
from statistics import mean
from typing import Any

import timm
import torch
from timm.models import (
    ConvNeXt,
    EfficientNet,
    MaxxVit,
    MaxxVitCfg,
    MaxxVitConvCfg,
    MaxxVitTransformerCfg,
    VisionTransformer,
)
from timm.models._efficientnet_builder import decode_arch_def
from torch import nn

from lumbarlib.errors import InputError
from lumbarlib.models.convolutions import speed_up_convolutions
from lumbarlib.models.cross_level import Cnn3d, ConvNeXtBlock, MBConvBlock, Vit3d
from lumbarlib.models.foreign import own_encoder, timm_encoder, timm_settings
from lumbarlib.models.own_code import is_own, read_own_code
from lumbarlib.models.spec import IMAGENET_GREY, VARIANTS

_WEIGHTS_OF_VARIANTS = {variant.weights for variants in VARIANTS.values() for variant in variants.values()}


def _from_timm(name: str, channels: int, input_px: int, drop_path: float, pretrained: bool) -> nn.Module:
    if name not in _WEIGHTS_OF_VARIANTS:
        return timm_encoder(name, channels, input_px, drop_path, pretrained)
    size: dict[str, Any] = {"img_size": input_px} if "vit" in name else {}
    encoder = timm.create_model(
        name, pretrained=pretrained, num_classes=0, in_chans=channels, drop_path_rate=drop_path, **size
    )
    # MaxViT makes 64 windows of each image. CUDA's fused attention takes at most 65,535, and plain products any number.
    for module in encoder.modules() if isinstance(encoder, MaxxVit) else ():
        if hasattr(module, "fused_attn"):
            module.fused_attn = False  # type: ignore[assignment]
    return encoder


@lru_cache(maxsize=4)
def with_imagenet_weights(name: str, channels: int, input_px: int, drop_path: float) -> nn.Module:
    try:
        with torch.random.fork_rng(devices=[]):  # a job's random numbers do not depend on who loaded the weights
            return _from_timm(name, channels, input_px, drop_path, pretrained=True)
    except Exception as error:
        raise InputError(
            f"The ImageNet weights of timm/{name} could not be loaded ({type(error).__name__}). Check the connection "
            "to huggingface.co, choose another variant, or ask for random weights with --set training.pretrained=false."
        ) from error


def _from_shape(family: str, channels: int, input_px: int, shape: dict[str, Any]) -> nn.Module:
    common: dict[str, Any] = {"in_chans": channels, "num_classes": 0}
    widths, depths = shape.get("widths", ()), shape.get("depths", ())
    match family:
        case "vit":
            sizes = {"embed_dim": shape["width"], "depth": shape["depth"], "num_heads": shape["heads"]}
            return VisionTransformer(input_px, input_px // 4, global_pool="avg", **sizes, **common)
        case "maxvit" | "maxvit3d":
            convolution = MaxxVitConvCfg(expand_ratio=2.0, stride_mode="pool")
            attention = MaxxVitTransformerCfg(dim_head=16, expand_ratio=2.0, partition_ratio=8)
            config = MaxxVitCfg(widths, depths, ("M",) * len(widths), 8, False, convolution, attention)
            return MaxxVit(config, input_px, **common)
        case "convnext":
            kernels: Any = (3,) * 4
            return ConvNeXt(
                depths=(*depths, 0), dims=(*widths, widths[-1]), kernel_sizes=kernels, ls_init_value=0.1, **common
            )
        case "efficientnet":
            blocks = [[f"ir_r{depth}_k3_s2_e3_c{width}_se0.25"] for width, depth in zip(widths, depths, strict=True)]
            norm: Any = partial(nn.BatchNorm2d, momentum=0.3)  # its statistics must settle within a short run
            return EfficientNet(
                decode_arch_def(blocks), num_features=2 * widths[-1], stem_size=8, norm_layer=norm, **common
            )
        case "vit3d":
            return Vit3d(channels, input_px, **shape)
        case "convnext3d":
            return Cnn3d(ConvNeXtBlock, 7 if len(widths) > 3 else 3, channels, widths, depths)
        case _:
            return Cnn3d(MBConvBlock, 3, channels, widths, depths)


def build_encoder(
    family: str, variant: str, channels: int, input_px: int, pretrained: bool, drop_path: float = 0
) -> nn.Module:
    """A new encoder with a `num_features` attribute. ImageNet weights are read once per process."""
    if is_own(family):
        return own_encoder(read_own_code(family).run(), channels, input_px)
    if family in VARIANTS:
        weights = VARIANTS[family][variant].weights
    else:
        weights = family
        timm_settings(family)  # which refuses an unknown name
    if weights is None:
        encoder = _from_shape(family, channels, input_px, VARIANTS[family][variant].shape)
    elif pretrained:
        encoder = copy.deepcopy(with_imagenet_weights(weights, channels, input_px, drop_path))
    else:
        encoder = _from_timm(weights, channels, input_px, drop_path, pretrained=False)
    speed_up_convolutions(encoder)
    return encoder


def freeze_stem(encoder: nn.Module) -> None:
    """Stop training a pretrained ConvNeXt's layers with the largest maps, which cost most. Others stay as they are."""
    if isinstance(encoder, ConvNeXt) and hasattr(encoder, "pretrained_cfg"):
        encoder.stem.requires_grad_(False)
        encoder.stages[0].requires_grad_(False)


def grey_of(family: str, variant: str) -> tuple[float, float]:
    """The mean and SD by which an encoder's inputs are normalised. Its planes are grey, so colours are averaged."""
    if is_own(family):
        return IMAGENET_GREY
    if family in VARIANTS:
        return VARIANTS[family][variant].grey
    settings = timm_settings(family)
    return round(mean(settings.mean), 3), round(mean(settings.std), 3)
