"""Gradient descent for the level finder and the refiner, which carries on after an interruption."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from lumbarlib.files import atomic, is_whole
from lumbarlib.parallel import progress
from lumbarlib.params import TrainingParams
from lumbarlib.training.devices import has_bfloat16
from lumbarlib.training.loop import keep_freed_memory, rate_factor

_STEPS_BETWEEN_CHECKPOINTS = 100
_ONE_CYCLE = TrainingParams(epochs=1, warm_up=0.08)


@dataclass(frozen=True)
class Schedule:
    """`steps` steps of AdamW, at a rate that warms up to `lr` and then falls on a cosine."""

    steps: int
    lr: float
    seed: int


def in_half_precision(device: torch.device) -> torch.autocast:
    """A context for a network's forward pass. Geometry and losses stay outside it, since they need full precision."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def _save(checkpoint: Path, network: nn.Module, optimizer: torch.optim.Optimizer, losses: Tensor) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": value for name, value in state.items()}
    tensors["progress/losses"] = losses
    with atomic(checkpoint) as partial:
        partial.write_bytes(save({name: value.contiguous() for name, value in tensors.items()}))


def _restore(checkpoint: Path, network: nn.Module, optimizer: torch.optim.Optimizer) -> Tensor:
    """Load what `_save` wrote, and return the losses of the steps so far."""
    groups: dict[str, dict[str, Tensor]] = {}
    for key, value in load_file(checkpoint).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = value
    network.load_state_dict(groups["network"])
    for number, parameter in enumerate(network.parameters()):
        for name, value in groups[str(number)].items():
            # The fused optimiser needs its moments laid out in memory as the parameter is.
            like = value.to(parameter.device) if name == "step" else torch.empty_like(parameter).copy_(value)
            optimizer.state[parameter][name] = like
    return groups["progress"]["losses"]


def descend(
    network: nn.Module, batch_loss: Callable[[], Tensor], schedule: Schedule, checkpoint: Path, title: str
) -> Tensor:
    """Train a network in place, and return the loss of every step.

    `batch_loss` draws a batch with torch's random numbers. Each step seeds them afresh, so that a run which resumes
    from `checkpoint` ends with the same weights as one that was never interrupted.
    """
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    losses, done = torch.zeros(schedule.steps, device=next(network.parameters()).device), 0
    if is_whole(checkpoint):
        earlier = _restore(checkpoint, network, optimizer)
        done = len(earlier)
        losses[:done] = earlier
    keep_freed_memory()
    network.train()
    with progress(schedule.steps, title, "step", done) as bar:
        for step in range(done, schedule.steps):
            torch.manual_seed(schedule.seed * 10**7 + step)
            optimizer.param_groups[0]["lr"] = schedule.lr * rate_factor(step, schedule.steps, _ONE_CYCLE)
            optimizer.zero_grad()
            loss = batch_loss()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True)
            optimizer.step()
            losses[step] = loss.detach()
            bar.update()
            if (step + 1) % _STEPS_BETWEEN_CHECKPOINTS == 0 or step + 1 == schedule.steps:
                _save(checkpoint, network, optimizer, losses[: step + 1])
    network.eval()
    return losses.cpu()
