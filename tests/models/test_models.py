import copy

import pandas as pd
import pytest
import timm
import torch
from torch import nn

from lumbarlib.errors import InputError
from lumbarlib.models import encoders
from lumbarlib.models.convolutions import speed_up_convolutions
from lumbarlib.models.foreign import own_encoder
from lumbarlib.models.network import Network
from lumbarlib.models.spec import VARIANTS, Config, is_cross_level
from lumbarlib.params import TrainingParams, load_params
from lumbarlib.search.spaces import read_space
from lumbarlib.training.views import render

LEVEL, STACK = torch.arange(5), torch.zeros(5, dtype=torch.long)
PAPER = load_params("paper").training.model_copy(update={"pretrained": False})


@pytest.mark.parametrize(
    ("family", "variant"), [(family, variant) for family in VARIANTS for variant in VARIANTS[family]]
)
def test_every_variant_takes_a_training_step(family, variant):
    torch.manual_seed(0)
    network = Network(Config(family=family, variant=variant, lr=1, dropout=0), PAPER, n_grades=4)
    images = torch.randn(1, 5, 1, 64, 64, requires_grad=True)
    logits = network(images, torch.ones(1, 5), LEVEL, STACK)
    nn.functional.cross_entropy(logits, torch.tensor([0, 1, 2, 3, 0])).backward()
    first = next(parameter for parameter in network.encoder.parameters() if parameter.dim() > 3)
    before = first.detach().clone()
    torch.optim.SGD(network.parameters(), lr=1e-3).step()
    assert logits.shape == (5, 4)
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in network.parameters())
    assert not torch.equal(first, before)
    millions = sum(parameter.numel() for parameter in network.encoder.parameters()) / 1e6
    assert millions == pytest.approx(VARIANTS[family][variant].millions, rel=0.06, abs=0.05)


@pytest.mark.parametrize("family", VARIANTS)
def test_only_cross_level_families_see_other_levels_and_none_sees_other_patients(family):
    torch.manual_seed(0)
    network = Network(Config(family=family, variant="micro", lr=1), PAPER, 3).eval()
    images = torch.randn(1, 10, 1, 64, 64, requires_grad=True)
    network(images, torch.ones(1, 10), LEVEL.repeat(2), torch.arange(10) // 5)[2, 0].backward()
    seen = images.grad[0].flatten(1).abs().sum(1) > 0
    assert (bool(seen[2]), bool(seen[1]), bool(seen[5:].any())) == (True, is_cross_level(family), False)


def test_the_published_winners_have_the_published_sizes(shared):
    published = pd.read_csv(shared / "published-search-winners.csv")
    for row in published.itertuples():
        (config,) = read_space("winners", row.family).serving(row.condition).grid()
        assert (config.optimizer, config.lr, config.weight_decay) == (row.optimizer.lower(), row.lr, row.weight_decay)
        if row.condition == "RFN":
            with torch.device("meta"):
                size = sum(parameter.numel() for parameter in Network(config, PAPER, 3).parameters())
            assert size == pytest.approx(row.total_params, rel=0.03 if is_cross_level(row.family) else 0.005), (
                row.family
            )


@pytest.mark.parametrize(
    ("conv", "size"),
    [
        (nn.Conv2d(6, 6, 7, padding=3, groups=6), (4, 4)),
        (nn.Conv2d(6, 6, 3, stride=2, padding=1, groups=6, bias=False), (5, 8)),
        (nn.Conv3d(6, 6, (3, 7, 7), padding=(1, 3, 3), groups=6), (5, 2, 2)),
        (nn.Conv3d(6, 4, 1), (5, 2, 3)),
        (nn.Conv2d(6, 6, 3, padding=2, dilation=2, groups=6), (5, 5)),
        (nn.Conv2d(6, 6, 3, padding=1, padding_mode="reflect", groups=6), (4, 4)),
        (nn.Conv2d(6, 6, 3, padding="same", groups=6), (4, 4)),
        (nn.Conv2d(6, 12, 3, padding=1, groups=6), (4, 4)),
        (nn.Conv2d(6, 4, 1, padding=1), (3, 3)),
        (nn.Conv2d(6, 4, 1, stride=2), (4, 4)),
        (timm.layers.StdConv2d(6, 6, 3, groups=6), (4, 4)),
    ],
)
def test_the_fast_convolutions_are_the_same_function(conv, size):
    results, fast = [], copy.deepcopy(conv)
    speed_up_convolutions(fast)
    for layer in (conv, fast):
        x = torch.randn(3, 6, *size, generator=torch.Generator().manual_seed(0), requires_grad=True)
        layer(x).square().sum().backward()
        results.append((layer(x), x.grad, layer.weight.grad))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_missing_weights_stop_the_run_and_loaded_ones_are_read_once(monkeypatch):
    calls = []

    def create(name, **options):
        calls.append(name)
        if "small" in name:
            raise OSError("403")
        return nn.Linear(2, 2)

    monkeypatch.setattr(encoders.timm, "create_model", create)
    with pytest.raises(InputError, match=r"convnext_small.*training.pretrained=false"):
        Network(Config(family="convnext", variant="convnext_small", lr=1), TrainingParams(), 3)
    first, second = (encoders.build_encoder("convnext", "convnext_tiny", 3, 64, True) for _ in range(2))
    encoders.with_imagenet_weights.cache_clear()
    assert len(calls) == 2
    assert torch.equal(first.weight, second.weight)
    assert first.weight is not second.weight


@pytest.mark.parametrize("drop_path", [0, 0.5])
def test_stochastic_depth_makes_training_passes_differ(drop_path):
    torch.manual_seed(0)
    encoder, x = encoders.build_encoder("convnext", "convnext_atto", 3, 32, False, drop_path), torch.rand(8, 3, 32, 32)
    assert torch.equal(encoder(x), encoder(x)) == (drop_path == 0)


@pytest.mark.parametrize(
    "name",
    ["deit_tiny_distilled_patch16_224", "swin_tiny_patch4_window7_224", "repvit_m0_9", "efficientvit_m0", "resnet10t"],
)
def test_any_timm_name_is_a_family(name):
    recipe = TrainingParams(pretrained=False, input_px=32)
    network = Network(read_space("paper", name).grid()[0], recipe, n_grades=3)
    logits = network(torch.randn(1, 5, 3, 32, 32), torch.ones(1, 5), LEVEL, STACK)
    logits.sum().backward()
    assert logits.shape == (5, 3)
    assert next(network.encoder.parameters()).grad.abs().sum() > 0


def test_every_pretrained_variant_has_the_normalisation_that_timm_gives_it():
    for family, variants in VARIANTS.items():
        for name, variant in variants.items():
            if variant.weights:
                settings = timm.get_pretrained_cfg(variant.weights)
                expected = (sum(settings.mean) / 3, sum(settings.std) / 3)
                assert encoders.grey_of(family, name) == pytest.approx(expected, abs=0.002), name


def test_an_encoder_sees_its_own_normalisation():
    recipe = TrainingParams(pretrained=False, inputs="crop", input_px=32)
    network = Network(Config(family="tf_efficientnetv2_b3.in21k", lr=1), recipe, n_grades=3).eval()
    seen = []
    network.encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    white = render(torch.full((5, 1, 64, 64), 255, dtype=torch.uint8), recipe)
    network(white[None], torch.ones(1, 5), LEVEL, STACK)
    torch.testing.assert_close(seen[0], torch.ones_like(seen[0]))  # (1 - 0.5) / 0.5


class FeatureMap(torch.nn.Module):
    """Gives 7 channels whose means over space are 0 to 6, with its axes in the order of `layout`."""

    def __init__(self, layout, side, **attributes):
        super().__init__()
        self.layout, self.side = layout, side
        vars(self).update(attributes)

    def forward(self, images):
        features = torch.arange(7.0).view(1, 7, 1, 1).expand(len(images), 7, self.side, self.side)
        features = features.flatten(2) if "L" in self.layout else features
        return features.movedim(1, self.layout.index("C"))


@pytest.mark.parametrize(
    "module",
    [
        FeatureMap("NCHW", 4),
        FeatureMap("NHWC", 4),
        FeatureMap("NHWC", 7, output_fmt="NHWC"),
        FeatureMap("NLC", 4, num_features=7),
        FeatureMap("NCL", 4, num_features=7),
    ],
)
def test_custom_feature_map_is_pooled_over_space_in_any_layout(module):
    assert own_encoder(lambda: module, 3, 32)(torch.zeros(2, 3, 32, 32)).tolist() == [list(range(7))] * 2


@pytest.mark.parametrize("module", [FeatureMap("NLC", 4), FeatureMap("NHWC", 7)])
def test_ambiguous_feature_layout_is_refused(module):
    with pytest.raises(InputError, match="channel axis is ambiguous"):
        own_encoder(lambda: module, 3, 32)
