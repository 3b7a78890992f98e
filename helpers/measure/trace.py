"""The trace of the Hessian, as a Gauss-Newton part and a remainder.

With logits z(θ), probabilities p and J = ∂z/∂θ, one example's Hessian is

    H = Σ_k p_k Jᵀ(e_k − p)(e_k − p)ᵀJ + Σ_k (p − e_y)_k ∇²z_k.

The first sum's trace is a sum of squared gradients. The second has a zero diagonal wherever the logits are piecewise
linear in a weight, as they are in a ReLU network, so it is sampled only over the weights where they are not.
The adaptive trace, Σ θᵢ² Hᵢᵢ, is the same with each derivative scaled by its weight.
"""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from helpers.common.draws import normal_like, signs
from helpers.measure.classifier import Classifier
from helpers.measure.estimate import Estimate, mean_over_draws
from helpers.measure.hessian import Hessian, probe
from helpers.measure.sampling import Sample
from helpers.measure.second_order import twice_differentiable
from helpers.models import memory

EXACT_CLASSES = 16  # up to this many, each class has a backward pass of its own
CLASS_GROUPS = 4  # beyond that, they share this many
GRADIENT_BYTES = 2**26  # of per-example gradients at once, on a CPU

Scale = dict[str, Tensor] | None  # a factor for each weight, or 1 for all


def _squared_norms(parts: Iterable[tuple[str, Tensor]], scales: Sequence[Scale]) -> Tensor:
    """‖scale ⊙ gradient‖² for each scale."""
    norms = [[torch.linalg.vector_norm(part if s is None else part * s[name]) for s in scales] for name, part in parts]
    return torch.stack(list(map(torch.stack, norms))).double().square().sum(0)


def _squared_gradients(classifier: Classifier, images: Tensor, directions: Tensor, scales: Sequence[Scale]) -> Tensor:
    """Σ‖scale ⊙ Jᵀd‖² over each example's directions (N, K, classes), shaped (N, scales)."""

    def of_example(image: Tensor, own: Tensor) -> Tensor:
        weights = {name: weight.detach() for name, weight in classifier.parameters.items()}
        pull_back = torch.func.vjp(lambda weights: classifier.logits(image[None], weights)[0], weights)[1]
        return torch.stack([_squared_norms(pull_back(direction)[0].items(), scales) for direction in own]).sum(0)

    def of_example_unbatched(image: Tensor, own: Tensor) -> Tensor:
        leaves = classifier.leaves()
        logits = classifier.logits(image[None], leaves)[0]
        inputs = list(leaves.values())
        gradients = (torch.autograd.grad(logits, inputs, d, retain_graph=True, materialize_grads=True) for d in own)
        return torch.stack([_squared_norms(zip(leaves, parts, strict=True), scales) for parts in gradients]).sum(0)

    device = classifier.device
    room = GRADIENT_BYTES if device.type == "cpu" else memory.for_measuring(device) // 4
    chunk = room // classifier.theta.nbytes
    if chunk > 1:
        # vmap cannot follow custom autograd functions, or branches on values.
        with suppress(RuntimeError), warnings.catch_warnings():
            # It loops over an operation that it cannot batch, such as pooling one channels-last image, and says so.
            warnings.filterwarnings("ignore", "There is a performance drop")
            return torch.func.vmap(of_example, chunk_size=chunk)(images, directions)
    return torch.stack(list(map(of_example_unbatched, images, directions)))


def _directions(p: Tensor, generator: Generator) -> Tensor:
    """Sums of ±√p_k (e_k − p) over groups of classes, shaped (N, groups, classes).

    The random signs cancel the cross terms on average, and the likeliest classes are dealt to different groups.
    """
    classes = p.shape[1]
    groups = classes if classes <= EXACT_CLASSES else CLASS_GROUPS
    ranks = p.argsort(dim=1, descending=True).argsort(dim=1)
    amplitudes = F.one_hot(ranks % groups, groups).mT * (signs(p.shape, generator).to(p) * p.sqrt())[:, None]
    return amplitudes - amplitudes.sum(2, keepdim=True) * p[:, None]


def gauss_newton_traces(
    classifier: Classifier, sample: Sample, generator: Generator, scales: Sequence[Scale] = (None,)
) -> list[Tensor]:
    """Each image's term, for each scale. They share the gradients, which are nearly all of the work."""
    terms = []
    for images, _ in map(classifier.batch, sample.rows.split(classifier.small_batch)):
        with torch.no_grad():
            p = classifier.logits(images).double().softmax(1)
        terms.append(_squared_gradients(classifier, images, _directions(p, generator).to(classifier.dtype), scales))
    return list(map(sample.per_image, torch.cat(terms).T))


def curved_weights(classifier: Classifier, generator: Generator) -> Tensor:
    """A mask of the parameter tensors up to the last in which the logits have a second derivative, on a few examples.

    Each test costs a backward pass. Those before a curved tensor are nearly always curved, and harmless if not.
    """
    leaves = classifier.leaves()
    count = 4 if classifier.images[0].numel() < 2**15 else 1  # a large image reaches every unit by itself
    images, _ = classifier.batch(torch.randperm(len(classifier.labels), generator=generator)[:count])
    logits = twice_differentiable(classifier.logits(images, leaves))
    mixture = (logits * normal_like(logits, generator)).sum()
    slopes = torch.autograd.grad(mixture, list(leaves.values()), create_graph=True, materialize_grads=True)
    mask = torch.zeros_like(classifier.theta)
    end = len(mask)
    for leaf, slope in zip(reversed(leaves.values()), reversed(slopes), strict=True):
        along = (slope * normal_like(slope, generator)).sum()
        if along.requires_grad and torch.autograd.grad(along, leaf, retain_graph=True, materialize_grads=True)[0].any():
            break
        end -= leaf.numel()
    mask[:end] = 1
    return mask


def _linearised(logits: Tensor, labels: Tensor) -> Tensor:
    """A loss with cross-entropy's gradient in the logits but no curvature in them: its Hessian is the remainder."""
    return ((logits.detach().double().softmax(1) - F.one_hot(labels, logits.shape[1])) * logits).sum(1)


def with_remainder(
    main: Tensor, classifier: Classifier, sample: Sample, mask: Tensor, generator: Generator, probes: int = 300
) -> Estimate:
    """Adds the remainder's Σ maskᵢ² Hᵢᵢ to the Gauss-Newton terms `main`. A few weights are taken one by one.

    Otherwise it probes until their error is 0.3 %, or a fifth of the error from the images, or `probes` are spent.
    """
    remainder = Hessian(classifier, sample, _linearised)
    if mask.count_nonzero() <= probes:
        units = (F.one_hot(index, len(mask)) * mask for index in mask.nonzero()[:, 0])
        return Estimate(sum(map(remainder.curvatures, units), main))
    draws = [main + probe(remainder, generator, mask) for _ in range(4)]
    while True:
        table = torch.stack(draws)
        found = mean_over_draws(table)
        probe_error = table.mean(1).std() / len(draws) ** 0.5
        if len(draws) >= probes or not probe_error > max(3e-3 * abs(found.value), found.sampling_error / 5):
            return found
        draws.append(main + probe(remainder, generator, mask))
