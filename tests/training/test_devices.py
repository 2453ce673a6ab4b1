"""The CUDA path: on fake CUDA tensors, which need no card, and on a real card where there is one."""

import subprocess
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode

from lumbarlib.anatomy import CANAL, LEVELS
from lumbarlib.cli import main
from lumbarlib.errors import InputError
from lumbarlib.models.network import Network
from lumbarlib.models.spec import Config
from lumbarlib.params import PAPER_FAMILIES, TrainingParams
from lumbarlib.training import devices, gradient, loop
from lumbarlib.training.devices import is_out_of_memory, training_device
from lumbarlib.training.inference import forward_batch, predict_logits
from lumbarlib.training.loop import fit
from lumbarlib.training.resident import make_resident
from lumbarlib.training.robustness import DISTURBANCES, disturber
from lumbarlib.training.views import random_distortion

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
MOST_IN_A_CUDA_GRID = 65_535
needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card")


def noise(stacks, device=CPU, views=1, px=96):
    rng, n = np.random.default_rng(0), 5 * stacks
    columns = {"study_id": np.arange(n) // 5, "condition": CANAL, "level": np.resize(LEVELS, n)}
    findings = pd.DataFrame(columns).assign(label=rng.integers(0, 3, n))
    images = [(rng.integers(0, 256, (n, 5, px, px), np.uint8), False) for _ in range(views)]
    return make_resident(findings, images, np.ones((views, n)), (), device)


@pytest.fixture
def fake_cuda(monkeypatch):
    """Gives a function that moves a network and its data to a card that computes shapes, types and devices only."""
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)

    def like(tensor):
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CUDA)

    def move(network, data):
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        for module in network.modules():
            for name, value in module._parameters.items():
                module._parameters[name] = None if value is None else torch.nn.Parameter(like(value))
            for name, value in module._buffers.items():
                module._buffers[name] = None if value is None else like(value)
        tensors = {name: like(value) for name, value in vars(data).items() if isinstance(value, torch.Tensor)}
        return network, replace(data, **tensors)

    with ExitStack() as stack:
        yield move


@pytest.mark.parametrize("family", PAPER_FAMILIES)
def test_every_family_keeps_its_tensors_on_the_card_and_in_half_precision(fake_cuda, family):
    recipe = TrainingParams(input_px=32, planes="fused", context=True)
    network = Network(Config(family=family, variant="micro", lr=1e-3), recipe, 3)
    types = []
    network.heads[0].register_forward_hook(lambda module, given, result: types.append(result.dtype))
    network, data = fake_cuda(network, noise(2, views=2))
    rows = torch.arange(10, device=CUDA)
    for distortion in (None, random_distortion(10, CUDA), disturber("resolution", 2, CUDA)(10)):
        logits = forward_batch(network, data, rows, recipe, [distortion]).logits[0]
        assert (logits.shape, logits.dtype, logits.device) == ((10, 3), torch.float32, CUDA)
    assert types == [torch.bfloat16] * 3


def test_maxvits_largest_batch_stays_within_what_fused_attention_takes(fake_cuda):
    batches = []

    class Attention(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.nn.functional.scaled_dot_product_attention:
                batches.append(len(args[0]))
            return function(*args, **kwargs or {})

    recipe = TrainingParams(inputs="crop", pretrained=False)
    network = Network(Config(family="maxvit3d", variant="maxvit3d_tiny", lr=1e-3), recipe, 3).eval()
    network, data = fake_cuda(network, replace(data := noise(256, px=64), images=data.images[:, :, :1]))
    with Attention(), torch.no_grad():
        outputs = forward_batch(network, data, torch.arange(1280, device=CUDA), recipe, [None])
        assert outputs.logits.shape == (1, 1280, 3)
    assert 0 < max(batches) <= MOST_IN_A_CUDA_GRID


@needs_a_card
@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.parametrize("family", PAPER_FAMILIES)
def test_on_a_card_every_family_trains_and_agrees_with_the_cpu(family, optimizer):
    recipe, on_card = TrainingParams(epochs=2, input_px=32), noise(8, training_device())
    config = Config(family=family, variant="micro", optimizer=optimizer, lr=1e-3, batch_size=4)
    network = fit(config, recipe, on_card, on_card, 3, seed=0).network
    for kind, amounts in DISTURBANCES.items():
        assert np.isfinite(predict_logits(network, on_card, recipe, disturber(kind, amounts[0], CUDA))).all()
    logits = predict_logits(network, on_card, recipe)
    assert logits == pytest.approx(predict_logits(network.cpu(), noise(8), recipe), abs=0.1)


@needs_a_card
@pytest.mark.parametrize(("family", "variant"), [("maxvit", "maxvit_small"), ("vit", "vit_l_16")])
def test_on_a_card_the_papers_largest_models_take_its_batch(family, variant):
    recipe = TrainingParams(epochs=1, inputs="crop", pretrained=False, test_time_augmentation=False)
    data = noise(256, training_device(), px=64)
    data = replace(data, images=data.images[:, :, :1])
    assert len(fit(Config(family=family, variant=variant, lr=1e-4), recipe, data, data, 3, seed=0).curve) == 1


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes",
        "std::bad_alloc",
    ],
)
def test_each_librarys_way_of_running_out_of_memory(message):
    assert is_out_of_memory(RuntimeError(message))
    assert not is_out_of_memory(RuntimeError("CUDA error: an illegal memory access was encountered"))


@pytest.mark.parametrize("family", ["convnext3d", "efficientnet"])  # in pieces, and with batch norm by recomputing
def test_a_batch_that_does_not_fit_trains_to_the_same_weights(monkeypatch, family):
    recipe, data = TrainingParams(epochs=2, input_px=32, augment=False), noise(6)
    config = Config(family=family, variant="micro", optimizer="sgd", lr=0.05, head_depth=1)
    expected = fit(config, recipe, data, data, 3, seed=0)

    class SmallCard(gradient.BatchGradient):
        def __init__(self, network, weights, scaler, frugal):
            monkeypatch.setattr(gradient, "STACKS_IN_A_PIECE", 4 if frugal else 16)
            super().__init__(network, weights, scaler, frugal)
            self.fits = frugal and (self.in_pieces or self.recomputes)

        def add(self, *arguments):
            if not self.fits:
                raise RuntimeError("CUDA error: out of memory")
            return super().add(*arguments)

    monkeypatch.setattr(loop, "BatchGradient", SmallCard)
    found = fit(config, recipe, data, data, 3, seed=0)
    torch.testing.assert_close(found.network.state_dict(), expected.network.state_dict(), atol=1e-5, rtol=1e-4)
    assert found.curve[1]["train_loss"] != pytest.approx(found.curve[0]["train_loss"], rel=1e-3)


def test_sgd_has_no_momentum_after_a_first_step_that_overflowed():
    layer = torch.nn.Linear(64, 64, bias=False)
    before = layer.weight.detach().clone()
    optimizer = loop._optimizer(layer, Config(family="convnext", variant="micro", optimizer="sgd", lr=0.1))
    scaler = torch.amp.GradScaler("cpu")
    torch.use_deterministic_algorithms(True)  # which fills uninitialised memory with NaN
    try:
        for factor in (torch.inf, 1.0):
            optimizer.zero_grad()
            scaler.scale(factor * layer.weight.sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(layer.weight.detach(), before - 0.1)


@pytest.mark.skipif(not devices.has_bfloat16(CPU), reason="this processor has no bfloat16")
def test_a_cpu_uses_bfloat16_for_large_networks_and_gets_nearly_the_same():
    recipe, data = TrainingParams(input_px=32, pretrained=False, test_time_augmentation=False), noise(2)
    exact = recipe.model_copy(update={"mixed_precision": False})
    gaps = {}
    for variant in ("micro", "convnext_atto"):
        network = Network(Config(family="convnext", variant=variant, lr=1e-3), recipe, 3)
        gaps[variant] = abs(predict_logits(network, data, recipe) - predict_logits(network, data, exact)).max()
    assert 0 == gaps["micro"] < gaps["convnext_atto"] < 0.05


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("The NVIDIA driver on your system is too old (found version 12040). Please update", "driver 580"),
        ("CUDA error: no kernel image is available for execution on the device\nSearch for", "sm_75"),
        ("CUDA error: out of memory", "Stop what runs on it"),
    ],
)
def test_a_card_that_cannot_take_a_step_is_an_error_and_not_the_cpu(monkeypatch, error, remedy):
    def fail(device):
        raise RuntimeError(error)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_one_step", fail)
    with pytest.raises(InputError, match=remedy) as raised:
        training_device.__wrapped__()
    assert error[:25] in str(raised.value)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose card, which is made up, cannot work")
def test_the_book_stops_before_any_work_if_a_card_fails(monkeypatch, tmp_path, capsys):
    counts_a_card = "import torch, runpy; torch.cuda.device_count = lambda: 1; runpy.run_module({!r}, None, '__main__')"
    start = subprocess.Popen

    def start_with_a_card(command, **options):
        return start([command[0], "-c", counts_a_card.format(command[2])], **options)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(subprocess, "Popen", start_with_a_card)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert main(["book", "smoke", "--out", str(tmp_path)]) == 2
    assert "GPU 3: The GPU cannot train" in capsys.readouterr().err
    assert not (tmp_path / "phantom").exists()
