"""The variants of each family, and one point of a search space. Needs no torch."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lumbarlib.errors import suggestion
from lumbarlib.models.own_code import is_own, read_own_code
from lumbarlib.params import Count, Family, Section

IMAGENET_GREY = (0.449, 0.226)  # the mean and SD of ImageNet's pixels, averaged over its colours
_HALVES = (0.5, 0.5)


@dataclass(frozen=True)
class Variant:
    """`weights` is a timm model with ImageNet weights. Without it, `shape` describes a network trained from scratch."""

    millions: float  # of parameters in the encoder, for estimates
    weights: str | None = None
    shape: dict[str, Any] = field(default_factory=dict)
    grey: tuple[float, float] = IMAGENET_GREY  # the mean and SD by which its inputs are normalised


def _vit3d(width: int, depth: int, heads: int) -> Variant:
    return Variant((12 * depth * width + 800) * width / 1e6, shape={"width": width, "depth": depth, "heads": heads})


def _stages(millions: float, widths: tuple[int, ...], depths: tuple[int, ...]) -> Variant:
    return Variant(millions, shape={"widths": widths, "depths": depths})


_MAXVIT_T, _MAXVIT_S = Variant(30, "maxvit_tiny_tf_224.in1k"), Variant(68, "maxvit_small_tf_224.in1k")
_MAXVIT_MICRO, _CNN_MICRO = _stages(0.03, (16, 32), (1, 1)), _stages(0.04, (16, 32, 48), (1, 1, 1))
VARIANTS: dict[str, dict[str, Variant]] = {
    "vit": {
        "vit_b_16": Variant(86, "vit_base_patch16_224.augreg2_in21k_ft_in1k", grey=_HALVES),
        "vit_l_16": Variant(303, "vit_large_patch16_224.augreg_in21k_ft_in1k", grey=_HALVES),
        "vit_b_32": Variant(87, "vit_base_patch32_224.augreg_in21k_ft_in1k", grey=_HALVES),
        "vit_l_32": Variant(305, "vit_large_patch32_384.orig_in21k_ft_in1k", grey=_HALVES),
        "vit_tiny": Variant(5.5, "vit_tiny_patch16_224.augreg_in21k_ft_in1k", grey=_HALVES),
        "micro": _vit3d(48, 2, 2),
    },
    "maxvit": {"maxvit_tiny": _MAXVIT_T, "maxvit_small": _MAXVIT_S, "micro": _MAXVIT_MICRO},
    "convnext": {
        "convnext_small": Variant(49, "convnext_small.fb_in1k"),
        "convnext_tiny": Variant(28, "convnext_tiny.fb_in1k"),
        "convnext_atto": Variant(3.4, "convnext_atto.d2_in1k"),
        "micro": _CNN_MICRO,
    },
    "efficientnet": {
        "efficientnet_v2_s": Variant(20, "tf_efficientnetv2_s.in1k", grey=_HALVES),
        "efficientnet_b0": Variant(4, "efficientnet_b0.ra_in1k"),
        "micro": _CNN_MICRO,
    },
    "vit3d": {
        "vit3d_t": _vit3d(192, 3, 3),
        "vit3d_s": _vit3d(256, 4, 4),
        "vit3d_b": _vit3d(384, 6, 6),
        "vit3d_l": _vit3d(512, 8, 8),
        "micro": _vit3d(48, 2, 2),
    },
    "maxvit3d": {"maxvit3d_tiny": _MAXVIT_T, "maxvit3d_small": _MAXVIT_S, "micro": _MAXVIT_MICRO},
    "convnext3d": {
        "cnn3d_s": _stages(4.2, (48, 96, 192, 256), (2, 2, 6, 3)),
        "cnn3d_b": _stages(11.6, (64, 128, 256, 384), (3, 3, 12, 3)),
        "micro": _CNN_MICRO,
    },
    "efficientnet3d": {
        "cnn3d_s": _stages(4.2, (48, 96, 192, 256), (2, 2, 4, 3)),
        "cnn3d_b": _stages(12, (64, 128, 256, 384), (3, 3, 9, 3)),
        "micro": _CNN_MICRO,
    },
}
_TITLES = {"vit": "ViT", "maxvit": "MaxViT", "convnext": "ConvNeXt", "efficientnet": "EfficientNet"}
_CROSS_LEVEL_TITLES = {
    "vit3d": "ViT-3D",
    "maxvit3d": "MaxViT-3D",
    "convnext3d": "ConvNeXt-3D",
    "efficientnet3d": "EfficientNet-3D",
}


def is_cross_level(family: str) -> bool:
    """Whether a family takes all five levels at once, and so only studies that have all five."""
    return family in _CROSS_LEVEL_TITLES


def family_title(family: str) -> str:
    """
    >>> family_title("convnext3d")
    'ConvNeXt-3D'
    """
    return (_TITLES | _CROSS_LEVEL_TITLES).get(family, family.rpartition(":")[2])


def family_key(family: str) -> str:
    """What stored results of a family go by. For the user's own model that is its code, wherever its file lies."""
    return f"{family_title(family)}:{read_own_code(family).digest}" if is_own(family) else family


class Config(Section):
    """One configuration. `batch_size` counts stacks of up to five levels; `head_depth` counts linear layers."""

    family: Family
    variant: str = ""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: float = Field(gt=0)
    weight_decay: float = Field(0.0, ge=0)
    batch_size: Count = 128
    head_depth: Count = 2
    head_hidden: Count | None = None
    dropout: float = Field(0.1, ge=0, lt=1)
    activation: Literal["gelu", "relu"] = "gelu"

    @model_validator(mode="after")
    def _known_variant(self) -> Self:
        known = VARIANTS.get(self.family)
        if known and self.variant not in known:
            raise ValueError(f"unknown {self.family} variant {self.variant!r}. {suggestion(self.variant, known)}")
        if self.variant and not known:
            raise ValueError(f"{family_title(self.family)} has no variants. Remove `variant`")
        return self

    @property
    def gains_from_bfloat16(self) -> bool:
        """Whether a CPU is known to run it faster in that type, as it does where matrix products take the time."""
        if not self.variant or self.family.startswith("efficientnet"):
            return False
        return VARIANTS[self.family][self.variant].millions >= 1

    @property
    def key(self) -> dict[str, Any]:
        """What a job's results go by. A variant with a normalisation of its own has had that only since 0.2.0."""
        key = self.model_dump() | {"family": family_key(self.family)}
        if self.variant and VARIANTS[self.family][self.variant].grey != IMAGENET_GREY:
            key["grey"] = VARIANTS[self.family][self.variant].grey
        return key
