"""The level finder: a network that reads L1/L2 to L5/S1 off a sagittal picture, and the weights that ship with it.

A picture has the head at the top and the front on the left, and square pixels of `PIXEL_MM`. It may be of any size.
"""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from lumbarlib.anatomy import LEVELS
from lumbarlib.sources import SHIPPED_WEIGHTS

PIXEL_MM = 2.0
CELL_PX = 2  # a cell of the network's maps covers this many pixels each way
CELL_MM = CELL_PX * PIXEL_MM
STRIDE_PX = 32


def convolution(before: int, after: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU())


class _Residual(nn.Module):
    """ResNet's basic block. It is written here because importing timm takes longer than locating five studies."""

    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after))

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (self.downsample(x) + change).relu()


def _stage(before: int, after: int, stride: int) -> nn.Sequential:
    return nn.Sequential(_Residual(before, after, stride), _Residual(after, after, 1))


def _neighbourhood_mean(x: Tensor) -> Tensor:
    """The mean over about 50 mm around each pixel."""
    coarse = functional.avg_pool2d(functional.avg_pool2d(x, 8), 3, 1, 1, count_include_pad=False)
    return functional.interpolate(coarse, scale_factor=8, mode="bilinear")


def _input_channels(grey: Tensor) -> Tensor:
    """Brightness, and contrast against the neighbourhood, which is the same near the coil and far from it."""
    detail = grey - _neighbourhood_mean(grey)
    contrast = detail / (_neighbourhood_mean(detail.abs()) + 0.02)
    return torch.cat([4 * grey - 1.5, contrast], dim=1).contiguous(memory_format=torch.channels_last)


class LevelFinder(nn.Module):
    """The first three stages of ResNet-18, a coarser one that sees the whole spine, and a light decoder."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(2, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3 = _stage(64, 64, 1), _stage(64, 128, 2), _stage(128, 256, 2)
        self.context = _stage(256, 192, 2)
        self.from_coarser = nn.ModuleList([nn.Conv2d(192, 128, 1), nn.Conv2d(128, 64, 1), nn.Conv2d(64, 32, 1)])
        self.from_encoder = nn.ModuleList([nn.Conv2d(256, 128, 1), nn.Conv2d(128, 64, 1), nn.Conv2d(64, 32, 1)])
        self.decoder = nn.ModuleList([convolution(128, 128), convolution(64, 64), convolution(32, 32)])
        self.out = nn.Sequential(nn.Conv2d(32, 4 * len(LEVELS), 1), nn.PixelShuffle(2))
        self.to(memory_format=torch.channels_last)

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        """Where the rear edge of each level's disc is.

        Parameters
        ----------
        grey : (N, 1, H, W) from 0 to 1, with sides that are multiples of `STRIDE_PX`

        Returns
        -------
        The log probability that it is in each cell, (N, 5, H / 2, W / 2), and that it is not in view, (N, 5).
        """
        x = functional.max_pool2d(self.bn1(self.conv1(_input_channels(grey))).relu(), 3, 2, 1)
        features = []
        for stage in (self.layer1, self.layer2, self.layer3):
            x = stage(x)
            features.append(x)
        x = self.context(x)
        steps = zip(self.from_coarser, self.from_encoder, self.decoder, reversed(features), strict=True)
        for from_coarser, from_encoder, decode, feature in steps:
            x = decode(functional.interpolate(from_coarser(x), scale_factor=2) + from_encoder(feature))
        logits = 4 * self.out(x).float() - 8  # an untrained network expects the level about as much in view as out
        log_total = functional.softplus(logits.logsumexp(dim=(2, 3)))  # "not in view" has a fixed logit of 0
        return logits - log_total[..., None, None], -log_total

    @torch.inference_mode()
    def maps(self, pictures: np.ndarray) -> np.ndarray:
        """(N, H, W) uint8 pictures to (N, 5, h, w) probabilities. What a map lacks of 1 is for "not in view"."""
        grey = torch.from_numpy(pictures)[:, None] / 255
        rows, columns = pictures.shape[1:]
        log_p, _ = self.eval()(functional.pad(grey, (0, -columns % STRIDE_PX, 0, -rows % STRIDE_PX)))
        return log_p.exp().numpy()


def load_finder(weights: str | Path) -> LevelFinder:
    """A finder with the weights of a safetensors file."""
    finder = LevelFinder()
    finder.load_state_dict(load_file(weights))
    return finder.eval()


@cache
def shipped_finder() -> LevelFinder:
    """The finder that comes with the package, read once. Its card is `book/level_finder.md`."""
    return load_finder(SHIPPED_WEIGHTS)
