"""The training loop, as an object that can be stopped after any step and resumed from its tensors."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from helpers.common.draws import seeding_torch
from helpers.data.dataset import Split
from helpers.models.layout import in_fastest_layout
from helpers.models.outputs import logits_of
from helpers.training.batches import Batches
from helpers.training.hardware import tuned_convolutions
from helpers.training.objectives import Objective
from helpers.training.replay import Replay

CURVE_POINTS = 20
_CHECK_EVERY = 50  # reading the loss waits for the device, so it is done between steps, and seldom


class DivergedError(ArithmeticError):
    """The loss is no longer a number."""


class CurvePoint(NamedTuple):
    step: int
    loss: float  # the objective's mean over the steps since the point before
    steps: int


@dataclass(frozen=True)
class Schedule:
    """SGD is AugMix's recipe, with Nesterov momentum and a cosine. Adam is DomainBed's, at a constant rate."""

    steps: int
    optimizer: str = "sgd"
    learning_rate: float = 0.1
    weight_decay: float = 5e-4
    freeze_batch_norm: bool = False
    validate_every: int = 300

    def rate(self, step: int) -> float:
        if self.optimizer == "adam":
            return self.learning_rate
        return 1e-6 + (self.learning_rate - 1e-6) * (1 + math.cos(math.pi * step / self.steps)) / 2


class Trainer:
    def __init__(
        self,
        model: nn.Module,
        batches: Batches,
        objective: Objective,
        schedule: Schedule,
        validation: Sequence[Split] = (),
        step_mode: str = "eager",
    ) -> None:
        """On CUDA, the modes `graph` and `compile` replay each step as a graph. The second compiles the model first."""
        self.device = batches.pixels.device
        with seeding_torch(batches.seed, "first call", device=self.device):  # lazy layers draw their weights now
            self.model = in_fastest_layout(model.to(self.device), batches.pixels[:2] / 255, for_training=True)
        self.batches = batches
        self.objective = objective
        self.schedule = schedule
        self.validation = validation
        self.weights = list(model.parameters())
        options: dict = {"weight_decay": schedule.weight_decay, "fused": self.device.type != "meta"}
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.Adam(self.weights, **options)
            if schedule.optimizer == "adam"
            else torch.optim.SGD(self.weights, momentum=0.9, nesterov=True, **options)
        )
        self.done = 0
        self.best_accuracy = -1.0
        self.best: dict[str, Tensor] = {}
        # The sum of the losses, and their number, in each stretch of the curve.
        self._losses = torch.zeros(min(CURVE_POINTS, schedule.steps), 2, device=self.device)
        self._train_mode()
        mixes_images = any(isinstance(layer, _BatchNorm) and layer.training for layer in model.modules())
        if objective.jsd and schedule.freeze_batch_norm and not mixes_images:
            self.objective = replace(objective, pieces=3)  # three views then need no more memory than one
        self._network: Any = torch.compile(model, dynamic=False) if step_mode == "compile" else model
        self._gradient: Callable[[Tensor, Tensor], Tensor] = self._backward
        if self.device.type == "cuda" and step_mode != "eager":
            self._gradient = Replay(self._backward, self.device)

    def _train_mode(self) -> None:
        self.model.train()
        for module in self.model.modules():
            if self.schedule.freeze_batch_norm and isinstance(module, nn.BatchNorm2d):
                module.eval()

    def _backward(self, images: Tensor, labels: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        return self.objective.backward(self._network, images, labels)

    def step(self, images: Tensor, labels: Tensor) -> Tensor:
        self.optimizer.param_groups[0]["lr"] = self.schedule.rate(self.done)
        with seeding_torch(self.batches.seed, "dropout", self.done, device=self.device), tuned_convolutions():
            loss = self._gradient(images, labels)
        self.optimizer.step()
        stretch = min(self.done, self.schedule.steps - 1) * len(self._losses) // self.schedule.steps
        self._losses[stretch].add_(torch.stack([loss, torch.ones_like(loss)]))
        self.done += 1
        return loss

    @property
    def curve(self) -> list[CurvePoint]:
        ends = (math.ceil(index * self.schedule.steps / len(self._losses)) for index in itertools.count(1))
        stretches = zip(ends, self._losses.tolist(), strict=False)
        return [CurvePoint(end, total / count, int(count)) for end, (total, count) in stretches if count]

    def __iter__(self) -> Iterator[int]:
        """Trains, yielding the number of finished steps. At the end the model holds the chosen weights."""
        while self.done < self.schedule.steps:
            loss = self.step(*self.batches[self.done])
            last = self.done == self.schedule.steps
            if (last or self.done % _CHECK_EVERY == 0) and not self._is_finite(loss):
                raise DivergedError(f"training diverged by step {self.done}; try a lower learning_rate")
            if self.validation and (last or self.done % self.schedule.validate_every == 0):
                with seeding_torch(self.batches.seed, "validation", self.done, device=self.device):
                    self._validate()
            yield self.done
        if self.best:
            self.model.load_state_dict(self.best)
        self.model.eval()

    def _is_finite(self, loss: Tensor) -> bool:
        tensors = [tensor for tensor in (loss, *self.model.state_dict().values()) if tensor.is_floating_point()]
        return bool(nn.utils.get_total_norm(tensors, 1).isfinite())  # a GPU takes all the norms in a few launches

    @torch.no_grad()
    def _validate(self) -> None:
        """Keeps the weights with the best unweighted mean accuracy over the source domains."""
        self.model.eval()
        accuracy = 0.0
        for split in self.validation:
            batches = (pixels.to(self.device) / 255 for pixels in split.pixels.split(self.batches.size))
            guesses = torch.cat([logits_of(self.model(images), len(images)).argmax(1) for images in batches])
            accuracy += float((guesses.cpu() == split.labels).double().mean()) / len(self.validation)
        if accuracy > self.best_accuracy:
            self.best_accuracy = accuracy
            self.best = {key: t.clone() for key, t in self.model.state_dict().items()}
        self._train_mode()

    def checkpoint(self) -> tuple[dict[str, Tensor], dict]:
        groups = {"model": self.model.state_dict(), "best": self.best, **self.optimizer.state_dict()["state"]}
        tensors = {f"{group}/{key}": t.clone() for group, state in groups.items() for key, t in state.items()}
        return tensors, {"done": self.done, "best_accuracy": self.best_accuracy, "losses": self._losses.tolist()}

    def resume(self, tensors: dict[str, Tensor], info: dict) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            group, key = name.split("/", 1)
            groups.setdefault(group, {})[key] = tensor
        self.model.load_state_dict(groups.pop("model"))
        self.best = groups.pop("best", {})
        self.done = info["done"]
        self.best_accuracy = info["best_accuracy"]
        self._losses += torch.tensor(info.get("losses", 0), device=self.device)  # release 0.1.0 kept none
        for index, state in groups.items():
            weight = self.weights[int(index)]
            # A fused optimiser needs its state in the same memory layout as the weight.
            self.optimizer.state[weight] = {
                key: t.to(self.device) if key == "step" else torch.empty_like(weight).copy_(t)
                for key, t in state.items()
            }
