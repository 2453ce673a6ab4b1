"""Encoders that lumbarlib does not know by name: any timm model, and the user's own."""

import inspect
from collections.abc import Callable
from typing import Any, cast

import timm
import torch
from torch import Tensor, nn

from lumbarlib.errors import InputError, suggestion
from lumbarlib.models.spec import VARIANTS

MakeEncoder = Callable[..., nn.Module]


def _find_channel_axis(model: nn.Module, shape: torch.Size) -> int:
    """The feature axis of a model's output: 1 as in (N, C, H, W), or −1 as in (N, H, W, C) or tokens."""
    if len(shape) == 2:
        return 1
    if len(shape) == 4 and (shape[1] == shape[2]) != (shape[2] == shape[3]):  # a square image gives a square map
        return 1 if shape[2] == shape[3] else -1
    if output_format := getattr(model, "output_fmt", None):  # as timm declares it
        return -1 if output_format.endswith("C") else 1
    axes = [axis for axis in (1, -1) if shape[axis] == getattr(model, "num_features", None)]
    if len(axes) != 1:
        raise ValueError(
            f"its output has the shape {tuple(shape)}, in which the channel axis is ambiguous. Pool the output, or "
            "give the module a `num_features` attribute"
        )
    return axes[0]


class Features(nn.Module):
    """Any module as an encoder, from (N, C, H, W) images to (N, `num_features`). A feature map is averaged.

    It gets its images at `side_px`, and in plain memory order if it is `contiguous`, so that `.view` works in it.
    `channel_axis` is that of its output, and is inferred unless given.
    """

    def __init__(
        self, model: nn.Module, channels: int, side_px: int, contiguous: bool, channel_axis: int | None = None
    ) -> None:
        super().__init__()
        self.model, self.side_px, self.contiguous = model, side_px, contiguous
        with torch.no_grad():
            shape = model.eval()(torch.zeros(2, channels, side_px, side_px)).shape
        self.channel_axis = channel_axis or _find_channel_axis(model, shape)
        self.num_features = shape[self.channel_axis]
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-1] != self.side_px:
            images = nn.functional.interpolate(images, self.side_px, mode="bilinear")
        features = self.model(images.contiguous() if self.contiguous else images)
        return features if features.dim() == 2 else features.movedim(self.channel_axis, 1).flatten(2).mean(2)


def own_encoder(make: MakeEncoder, channels: int, input_px: int, channel_axis: int | None = None) -> Features:
    """Call the user's class or function, with `channels` and `input_px` if it takes them. No layer is changed."""
    offered = {"channels": channels, "input_px": input_px}
    try:
        wanted = inspect.signature(make).parameters
        model = make(**{name: value for name, value in offered.items() if name in wanted})
        if not isinstance(model, nn.Module):
            raise TypeError("it gave no torch.nn.Module")
        return Features(model, channels, input_px, contiguous=True, channel_axis=channel_axis)
    except Exception as error:
        raise InputError(
            f"The model {getattr(make, '__name__', type(make).__name__)} failed with {type(error).__name__}: {error}. "
            f"It must be a class or function that gives a module from (N, {channels}, {input_px}, {input_px}) images "
            "to (N, D) features."
        ) from error


def timm_settings(name: str) -> timm.models.PretrainedCfg:
    """What a timm model was trained with. Only names in timm's own registry count, so none can point to code."""
    architecture = name.partition(".")[0]
    if not timm.is_model(architecture) or "/" in name:
        remedy = suggestion(
            name, [*VARIANTS, *timm.list_models()], or_else="Name a timm model, or yours as FILE:CLASS."
        )
        raise InputError(f"families: {name!r} is neither a family of lumbarlib nor a timm model. {remedy}")
    try:
        return cast(timm.models.PretrainedCfg, timm.get_pretrained_cfg(name))
    except RuntimeError:
        known = timm.list_pretrained(f"{architecture}.*")
        raise InputError(f"families: timm has no weights named {name!r}. {suggestion(name, known)}") from None


def timm_encoder(name: str, channels: int, input_px: int, drop_path: float, pretrained: bool) -> Features:
    """A timm model at `input_px` if it can work at that size, and otherwise at its own, to which images are resized."""
    settings = timm_settings(name)

    def at_size(side_px: int) -> Features:
        options: dict[str, Any] = {"img_size": side_px} if settings.fixed_input_size else {}
        if drop_path:
            options["drop_path_rate"] = drop_path
        model = timm.create_model(name, pretrained=pretrained, num_classes=0, in_chans=channels, **options)
        return Features(model, channels, side_px, contiguous=False)

    try:
        return at_size(input_px)
    except AssertionError, RuntimeError, ValueError:
        return at_size(settings.input_size[-1])
