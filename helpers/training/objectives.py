"""What a training step minimises: smoothed cross-entropy, with JSD, FGSM or SAM on top."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from helpers.models.layout import restoring
from helpers.models.outputs import logits_of
from helpers.training.batches import clean_count

JSD_WEIGHT = 12


def jensen_shannon(logits: Tensor) -> Tensor:
    """The mean KL divergence of each view's prediction from their average. `logits` is (views, N, classes)."""
    log_p = logits.log_softmax(2)
    return (log_p.exp() * (log_p - log_p.exp().mean(0).clamp(min=1e-7).log())).sum(2).mean()


@contextmanager
def _frozen(model: nn.Module) -> Iterator[None]:
    weights = [weight.requires_grad_(False) for weight in model.parameters() if weight.requires_grad]
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_()


@dataclass(frozen=True)
class Objective:
    smoothing: float = 0.0
    jsd: bool = False  # the batch holds a clean view and then two augmented ones
    fgsm: float = 0.0  # the L∞ radius at which the last `augmented_share` of each batch is attacked
    sam: float = 0.0  # the L2 radius of the ascent in the weights
    bfloat16: bool = False
    pieces: int = 1  # of a batch, taken in turn to save memory. It is exact if no layer mixes a batch's images
    augmented_share: float = 0.5

    def loss(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        images = images.clone()  # a model may normalise in place, and SAM reads them again
        if self.bfloat16:
            with torch.autocast(images.device.type, torch.bfloat16):
                logits = logits_of(model(images), len(images)).float()
        else:
            logits = logits_of(model(images), len(images))
        loss = F.cross_entropy(logits[: len(labels)], labels, label_smoothing=self.smoothing)
        return loss + JSD_WEIGHT * jensen_shannon(logits.view(3, len(labels), -1)) if self.jsd else loss

    def attacked(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        clean = clean_count(len(labels), self.augmented_share)
        if clean == len(labels):
            return images
        victims = images[clean : len(labels)].clone().requires_grad_()
        with _frozen(model), restoring(model.buffers()):  # extra passes must not count in BatchNorm's statistics
            # Reentrant checkpoints refuse `autograd.grad`.
            Objective(self.smoothing, bfloat16=self.bfloat16).loss(model, victims, labels[clean:]).backward()
        assert victims.grad is not None
        return torch.cat(
            [images[:clean], (victims.detach() + self.fgsm * victims.grad.sign()).clamp(0, 1), images[len(labels) :]]
        )

    def _accumulate(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        """Each piece holds all the views of its images."""
        losses = []
        views = images.unflatten(0, (-1, len(labels)))
        for own_views, own_labels in zip(views.chunk(self.pieces, 1), labels.chunk(self.pieces), strict=True):
            loss = self.loss(model, own_views.flatten(0, 1), own_labels) * (len(own_labels) / len(labels))
            loss.backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def backward(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        """Leaves the step's gradient in the model, and returns the loss."""
        if self.fgsm:
            images = self.attacked(model, images, labels)
        loss = self._accumulate(model, images, labels)
        if self.sam:
            uphill = [(weight, weight.grad) for weight in model.parameters() if weight.grad is not None]
            scale = self.sam / (nn.utils.get_total_norm([gradient for _, gradient in uphill]) + 1e-12)
            with restoring([*model.parameters(), *model.buffers()]):
                for weight, gradient in uphill:
                    weight.detach().add_(gradient * scale)
                    weight.grad = None
                self._accumulate(model, images, labels)
        return loss
