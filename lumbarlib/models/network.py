"""An encoder, optional attention over slices and across levels, and the classification heads."""

from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from lumbarlib.models.cross_level import N_LEVELS, LevelContext
from lumbarlib.models.encoders import build_encoder, freeze_stem, grey_of
from lumbarlib.models.foreign import MakeEncoder, own_encoder
from lumbarlib.models.spec import IMAGENET_GREY, Config
from lumbarlib.params import TrainingParams

PLANES_SEEN = {"crop": 1, "slice": 1, "adjacent": 3, "volume": 5}


def _head(config: Config, width: int, n_grades: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(config.head_depth - 1):
        layers.append(nn.Linear(width, width := config.head_hidden or width))
        layers += [nn.LayerNorm(width)] if config.head_depth > 2 else []
        layers += [nn.GELU() if config.activation == "gelu" else nn.ReLU(), nn.Dropout(config.dropout)]
    return nn.Sequential(*layers, nn.Linear(width, n_grades))


def _with_channels_last(network: nn.Module) -> None:
    for parameter in network.parameters():
        if parameter.dim() in (4, 5):
            layout = torch.channels_last if parameter.dim() == 4 else torch.channels_last_3d
            parameter.data = parameter.data.to(memory_format=layout)


class Network(nn.Module):
    """The whole model of one configuration.

    `make_encoder` is a class or function of the user's, in place of the encoder that `config` names, and
    `channel_axis` overrides the one inferred for its output. `grey` is the mean and SD by which the encoder's inputs
    are normalised. `bfloat16_on_cpu` lets a CPU use that type for it.
    """

    def __init__(
        self,
        config: Config,
        recipe: TrainingParams,
        n_grades: int,
        make_encoder: MakeEncoder | None = None,
        channel_axis: int | None = None,
    ) -> None:
        super().__init__()
        self.n_grades, self.channels = n_grades, max(3, PLANES_SEEN[recipe.inputs])
        self.bfloat16_on_cpu = config.gains_from_bfloat16
        if make_encoder:
            self.encoder: nn.Module = own_encoder(make_encoder, self.channels, recipe.input_px, channel_axis)
            self.grey = IMAGENET_GREY
        else:
            self.encoder = build_encoder(
                config.family, config.variant, self.channels, recipe.input_px, recipe.pretrained, recipe.drop_path
            )
            self.grey = grey_of(config.family, config.variant)
            if recipe.frozen_stem and recipe.pretrained:
                freeze_stem(self.encoder)
        width: Any = getattr(self.encoder, "head_hidden_size", self.encoder.num_features)
        width *= 2 if recipe.planes == "fused" else 1
        self.context = LevelContext(width, 2) if recipe.context or config.family == "maxvit3d" else None
        self.heads = nn.ModuleList(_head(config, width, n_grades) for _ in range(1 if recipe.shared_head else N_LEVELS))
        self.level_bias = nn.Parameter(torch.zeros(N_LEVELS, n_grades)) if recipe.shared_head else None
        self.slice_scorer = nn.Linear(width, 1, bias=False) if recipe.slices > 1 else None
        if not getattr(self.encoder, "contiguous", False):
            _with_channels_last(self)

    @property
    def record(self) -> dict[str, Any]:
        """What a job's result and a bundle store of it, besides its weights and configuration."""
        return {"grey": self.grey, "channel_axis": getattr(self.encoder, "channel_axis", 1)}

    def encode(self, images: Tensor, present: Tensor) -> Tensor:
        """Features (N, D) of each image on its own. The parameters are those of `forward`."""
        if self.grey != IMAGENET_GREY:
            (usual_mean, usual_sd), (mean, sd) = IMAGENET_GREY, self.grey
            images = (images * usual_sd + usual_mean - mean) / sd
        x = images.flatten(0, 1).expand(-1, self.channels, -1, -1).contiguous(memory_format=torch.channels_last)
        features = self.encoder(x).unflatten(0, images.shape[:2]) * present[..., None]
        return features.transpose(0, 1).flatten(1)

    def pool_slices(self, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Pool (slices, N, D) features by attention. Returns (N, D) features and their (N, slices) log weights."""
        if self.slice_scorer is None:
            return candidates[0], candidates.new_zeros(candidates.shape[1], 1)
        log_weights = self.slice_scorer(candidates).float().log_softmax(dim=0)
        return (log_weights.exp() * candidates).sum(dim=0), log_weights[..., 0].T

    def classify(self, features: Tensor, level: Tensor, stack: Tensor) -> Tensor:
        """Logits (N, K) of (N, D) features. The other parameters are those of `forward`."""
        if self.context:
            features = self.context(features, level, stack)
        one_hot = nn.functional.one_hot(level, N_LEVELS).to(features)
        if self.level_bias is not None:
            return self.heads[0](features) + one_hot @ self.level_bias
        return (torch.stack([head(features) for head in self.heads], 1) * one_hot[..., None]).sum(1)

    def forward(self, images: Tensor, present: Tensor, level: Tensor, stack: Tensor) -> Tensor:
        """Logits (N, K), from one image for each finding and view.

        Parameters
        ----------
        images : (views, N, planes, H, W), normalised by `IMAGENET_GREY`; a view is the sagittal or the axial one
        present : (views, N), 0 where a view is missing
        level, stack : (N,), each finding's level, and a number shared by the findings of one study and condition
        """
        return self.classify(self.encode(images, present), level, stack)


def weights_bytes(module: nn.Module) -> bytes:
    """A module's weights in the safetensors format."""
    return save({name: value.contiguous() for name, value in module.state_dict().items()})
