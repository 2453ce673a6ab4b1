"""The gradient of one batch, worked out whole or, to save memory, in ways that give the same sum."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lumbarlib.models.network import Network
from lumbarlib.params import TrainingParams
from lumbarlib.training.inference import forward_batch
from lumbarlib.training.resident import Resident
from lumbarlib.training.slice_selection import draw_training_offsets
from lumbarlib.training.views import random_distortion

STACKS_IN_A_PIECE = 16
_SLICE_LOSS_WEIGHT = 0.3  # of the cross-entropy between the attention and the annotated slice


class BatchGradient:
    """Adds a batch's gradient to a network's parameters.

    With `frugal`, a batch goes through in pieces. Batch norm would then see other statistics, so a network that has it
    keeps its batch whole and works its activations out again on the way back, where its encoder can do that.

    Parameters
    ----------
    grade_weights : (K,), how much a finding of each grade counts in the loss
    """

    def __init__(self, network: Network, grade_weights: Tensor, scaler: torch.amp.GradScaler, frugal: bool) -> None:
        self.network, self.grade_weights, self.scaler = network, grade_weights, scaler
        has_batch_norm = any(hasattr(module, "running_mean") for module in network.modules())
        # A large batch falls out of a CPU's cache, so there pieces are faster too.
        self.in_pieces = (frugal or grade_weights.is_cpu) and not has_batch_norm
        self.recomputes = frugal and has_batch_norm and hasattr(network.encoder, "set_grad_checkpointing")
        if self.recomputes:
            network.encoder.set_grad_checkpointing(True)  # type: ignore[operator]

    def _backward(self, loss: Tensor) -> None:
        """A second forward pass must not move batch norm's running statistics a second time."""
        statistics = [(buffer, buffer.clone()) for buffer in self.network.buffers()] if self.recomputes else []
        self.scaler.scale(loss).backward()
        for buffer, before in statistics:
            buffer.copy_(before)

    def add(self, data: Resident, rows: Tensor, recipe: TrainingParams) -> Tensor:
        """Returns the batch's grading loss, on the device."""
        whole = self.grade_weights[data.label[rows]].sum()
        total = torch.zeros_like(whole)
        for piece in data.pieces(rows, STACKS_IN_A_PIECE) if self.in_pieces else [rows]:
            distortion = random_distortion(len(piece), rows.device, recipe.slices == 1) if recipe.augment else None
            offsets = draw_training_offsets(data, piece, recipe) if recipe.slices > 1 else None
            outputs = forward_batch(self.network, data, piece, recipe, [distortion], offsets)
            loss = cross_entropy(outputs.logits[0], data.label[piece], self.grade_weights, reduction="sum")
            slice_loss = -(outputs.slice_log_weights[0, :, 0] * data.annotated[piece]).sum()
            self._backward(loss / whole + _SLICE_LOSS_WEIGHT * slice_loss / len(rows))
            total += loss.detach() / whole
        return total
