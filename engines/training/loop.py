"""The training loop of every network, with checkpoints."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from crackgauge_core.fileio.atomic import write_atomically
from engines.training.optimizer import HybridOptimizer

CHECKPOINT_INTERVAL_STEPS = 250
WARMUP_STEPS = 100
DECAY_FRACTION = 0.7  # The learning rate falls linearly to zero over this last fraction of the steps.


@dataclass(frozen=True)
class TrainingTask:
    sample_batch: Callable[[], Sequence[Tensor]]
    compute_loss: Callable[..., Tensor]  # takes the network and the batch's tensors
    step_count: int
    learning_rate: float

    def get_learning_rate(self, step_index: int) -> float:
        decay = (1 - step_index / self.step_count) / DECAY_FRACTION
        return self.learning_rate * min((step_index + 1) / WARMUP_STEPS, 1, decay)


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit_network(network: nn.Module, task: TrainingTask, checkpoint_path: Path) -> list[float]:
    """Train `network` in place, resuming from `checkpoint_path` if it exists.

    Returns the mean loss of each checkpoint interval. The network is left on the CPU, in evaluation mode.
    """
    device = select_device()
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizer = HybridOptimizer(network)
    first_step = 0
    if checkpoint_path.exists():
        first_step, network_state, optimizer_state = torch.load(checkpoint_path, map_location=device)
        network.load_state_dict(network_state)
        optimizer.load_state_dict(optimizer_state)
    torch.manual_seed(first_step)
    mean_losses = []
    with tqdm(desc=checkpoint_path.stem, initial=first_step, total=task.step_count, mininterval=5) as progress:
        for start in range(first_step, task.step_count, CHECKPOINT_INTERVAL_STEPS):
            stop = min(start + CHECKPOINT_INTERVAL_STEPS, task.step_count)
            total_loss = torch.zeros((), device=device)
            for step_index in range(start, stop):
                network.zero_grad()
                loss = task.compute_loss(network, *task.sample_batch())
                loss.backward()
                optimizer.step(task.get_learning_rate(step_index))
                total_loss += loss.detach()
                progress.update()
            mean_losses.append(total_loss.item() / (stop - start))
            progress.set_postfix(loss=f"{mean_losses[-1]:.4f}")
            buffer = io.BytesIO()
            torch.save([stop, network.state_dict(), optimizer.state_dict()], buffer)
            write_atomically(checkpoint_path, buffer.getvalue())
    network.cpu().eval()
    return mean_losses
