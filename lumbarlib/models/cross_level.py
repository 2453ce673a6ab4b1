"""Encoders that see a study's five levels together, as a B × C × 5 × H × W stack, and give features per level."""

from collections.abc import Callable

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from lumbarlib.anatomy import LEVELS

N_LEVELS = len(LEVELS)


def _as_stacks(images: Tensor) -> Tensor:
    return images.unflatten(0, (-1, N_LEVELS)).transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)


class _ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class ConvNeXtBlock(nn.Module):
    """Depthwise convolution over levels and space, then an inverted bottleneck."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.mix = nn.Conv3d(width, width, (3, kernel, kernel), padding=(1, kernel // 2, kernel // 2), groups=width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.scale = nn.Parameter(torch.full((width,), 0.1))

    def forward(self, x: Tensor) -> Tensor:
        return x + (self.scale * self.mlp(self.mix(x).movedim(1, -1))).movedim(-1, 1)


class MBConvBlock(nn.Module):
    """Expansion, depthwise convolution over levels and space, squeeze-and-excitation, projection."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        wide, padding = 4 * width, (1, kernel // 2, kernel // 2)
        self.expand = nn.Sequential(
            *(nn.Conv3d(width, wide, 1, bias=False), nn.BatchNorm3d(wide), nn.SiLU()),
            nn.Conv3d(wide, wide, (3, kernel, kernel), padding=padding, groups=wide, bias=False),
            *(nn.BatchNorm3d(wide), nn.SiLU()),
        )
        self.excite = nn.Sequential(nn.Linear(wide, width // 4), nn.SiLU(), nn.Linear(width // 4, wide), nn.Sigmoid())
        self.project = nn.Sequential(nn.Conv3d(wide, width, 1, bias=False), nn.BatchNorm3d(width))

    def forward(self, x: Tensor) -> Tensor:
        y = self.expand(x)
        return x + self.project(y * self.excite(y.mean((2, 3, 4)))[..., None, None, None])


class Cnn3d(nn.Module):
    """Stages of 3D blocks that shrink the image and keep the five levels apart."""

    def __init__(
        self,
        block: Callable[[int, int], nn.Module],
        kernel: int,
        channels: int,
        widths: tuple[int, ...],
        depths: tuple[int, ...],
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for stage, (before, width, depth) in enumerate(zip((channels, *widths), widths, depths, strict=False)):
            step = (1, 2, 2) if stage else (1, 4, 4)
            layers += [nn.Conv3d(before, width, step, step), _ChannelNorm(width)]
            layers += [block(width, kernel) for _ in range(depth)]
        self.stages, self.norm, self.num_features = nn.Sequential(*layers), nn.LayerNorm(widths[-1]), widths[-1]

    def forward(self, images: Tensor) -> Tensor:
        return self.norm(self.stages(_as_stacks(images)).mean((3, 4)).transpose(1, 2).flatten(0, 1))


class Vit3d(nn.Module):
    """A transformer over the patches of all five levels, 1 × 16 × 16 at the usual 64 pixels."""

    def __init__(self, channels: int, input_px: int, width: int, depth: int, heads: int) -> None:
        super().__init__()
        patch = (1, input_px // 4, input_px // 4)
        self.embed = nn.Conv3d(channels, width, patch, patch)
        self.place = nn.Parameter(0.02 * torch.randn(16, width))
        self.level = nn.Parameter(0.02 * torch.randn(N_LEVELS, 1, width))
        self.blocks = nn.Sequential(*(Block(width, heads, qkv_bias=True) for _ in range(depth)))
        self.norm, self.num_features = nn.LayerNorm(width), width

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.embed(_as_stacks(images)).flatten(3).movedim(1, -1) + self.place + self.level
        return self.norm(self.blocks(tokens.flatten(1, 2)).reshape(len(images), -1, self.num_features).mean(1))


class LevelContext(nn.Module):
    """Level embeddings and transformer layers over the levels that each stack has."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.level = nn.Parameter(0.02 * torch.randn(N_LEVELS, width))
        self.blocks = nn.ModuleList(Block(width, max(1, width // 64), qkv_bias=True) for _ in range(depth))

    def forward(self, features: Tensor, level: Tensor, stack: Tensor) -> Tensor:
        # The batch is one sequence, in which a finding attends only to its own stack; missing levels need no padding.
        together = stack[:, None] == stack
        tokens = (features + nn.functional.one_hot(level, N_LEVELS).to(features) @ self.level)[None]
        for block in self.blocks:
            tokens = block(tokens, attn_mask=together)
        return tokens[0]
