"""Depthwise and 1 × 1 convolutions as matrix products, which on a CPU are faster on small feature maps.

At 64 × 64 most blocks of a ConvNeXt see maps smaller than their 7 × 7 kernel, where a convolution mostly
multiplies padding. The result is the same up to rounding.
"""

import math
from functools import cache

import torch
from torch import Tensor, nn

_MAX_POSITIONS = 80


@cache
def _taps(size: tuple[int, ...], kernel: tuple[int, ...], stride: tuple[int, ...], padding: tuple[int, ...]) -> Tensor:
    """(inputs, *outputs): 1 + the kernel tap that joins each input position to each output position, or 0."""
    convolve = nn.functional.conv2d if len(size) == 2 else nn.functional.conv3d
    impulses = torch.eye(math.prod(size)).view(-1, 1, *size)
    numbered = torch.arange(1.0, math.prod(kernel) + 1).view(1, 1, *kernel)
    return convolve(impulses, numbered, None, stride, padding)[:, 0].round().long()


def _depthwise(conv: nn.Conv2d | nn.Conv3d, x: Tensor) -> Tensor:
    n, channels, *size = x.shape
    taps = _taps(tuple(size), conv.kernel_size, conv.stride, conv.padding)
    kernels = nn.functional.pad(conv.weight.reshape(channels, -1), (1, 0))
    matrices = kernels.index_select(1, taps.flatten()).view(channels, len(taps), -1)
    y = torch.bmm(_Transpose.apply(x.movedim(1, -1).reshape(-1, channels)).view(channels, n, -1), matrices)
    y = _Transpose.apply(y.view(channels, -1))
    return (y if conv.bias is None else y + conv.bias).view(n, *taps.shape[1:], channels).movedim(-1, 1)


class _Transpose(torch.autograd.Function):
    """A transposed copy whose gradient is contiguous too; `bmm` is far slower on a strided one."""

    @staticmethod
    def forward(ctx: object, x: Tensor) -> Tensor:
        return x.t().contiguous()

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> Tensor:
        return gradient.t().contiguous()


def _faster(conv: nn.Conv2d | nn.Conv3d, x: Tensor) -> Tensor:
    if conv.groups == 1:
        return nn.functional.linear(x.movedim(1, -1), conv.weight.flatten(1), conv.bias).movedim(-1, 1)
    if x.is_cuda or math.prod(x.shape[2:]) > _MAX_POSITIONS:
        return conv._conv_forward(x, conv.weight, conv.bias)
    return _depthwise(conv, x)


class FastConv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return _faster(self, x)


class FastConv3d(nn.Conv3d):
    def forward(self, x: Tensor) -> Tensor:
        return _faster(self, x)


def _is_plain(conv: nn.Conv2d | nn.Conv3d) -> bool:
    """Whether a convolution is depthwise or 1 × 1, with nothing that the matrix products do not know of."""
    if set(conv.dilation) != {1} or conv.padding_mode != "zeros" or isinstance(conv.padding, str):
        return False
    is_depthwise = conv.groups == conv.in_channels == conv.out_channels != 1
    return is_depthwise or ({conv.groups, *conv.kernel_size, *conv.stride} == {1} and not any(conv.padding))


def speed_up_convolutions(module: nn.Module) -> None:
    """Make the plain depthwise and 1 × 1 convolutions below a module faster. They keep their attributes and hooks."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d) and type(layer) in (nn.Conv2d, nn.Conv3d) and _is_plain(layer):
            layer.__class__ = FastConv2d if isinstance(layer, nn.Conv2d) else FastConv3d
