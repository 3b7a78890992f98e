"""The worst case for each example over several attacks. Each attacks only what the ones before it left standing."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from helpers.common.checks import check_count, check_images
from helpers.common.draws import seed_for
from helpers.measure.classifier import BATCH_SIZE, Classifier, cross_entropy, evaluating
from helpers.measure.estimate import Estimate, Measured, Proportion, fields_of
from helpers.measure.gradient_attack import Ball, L2Ball, Pgd

Attack = Callable[[Tensor, Tensor], Tensor]

_silent = logging.getLogger(__name__)  # pyautoattack remarks on zero gradients; `masking` reports their effect
_silent.disabled = True


def is_masked(pgd_error: float, worst_error: float) -> bool:
    """Whether PGD understates the error by more than five points."""
    return bool(worst_error - pgd_error > 0.05 + 1e-9)


def masking_verdict(pgd_error: float, worst_error: float) -> str:
    """Masking cannot show where PGD alone leaves five points or fewer for the other attacks to find.

    >>> masking_verdict(0.4, 0.9), masking_verdict(0.4, 0.42), masking_verdict(0.95, 1.0)
    ('masked', 'not masked', 'untestable')
    """
    if not is_masked(pgd_error, 1.0):
        return "untestable"
    return "masked" if is_masked(pgd_error, worst_error) else "not masked"


@dataclass(frozen=True)
class Robustness(Measured):
    pgd_loss: float
    pgd_error: float
    worst_error: float
    stages: dict[str, float]  # the error once each stage has run: clean, pgd, margin, targeted, square

    @property
    def masking(self) -> bool:
        return is_masked(self.pgd_error, self.worst_error)


def _options(ball: Ball, images: Tensor) -> dict:
    return {"norm": "L2" if isinstance(ball, L2Ball) else "Linf", "eps": ball.radius, "device": images.device}


def margin_attack(
    classifier: Classifier, ball: Ball, steps: int, rank: int | None, images: Tensor, labels: Tensor
) -> Tensor:
    """APGD (Croce and Hein, 2020) on the margin to the best wrong class, or to the one of this rank on clean input.

    APGD normalises its steps, so the plain margin ignores the scale of the logits as DLR does, and needs only two
    classes where DLR needs four.
    """
    from pyautoattack.autopgd_base import APGDAttack

    def advantages(logits: Tensor) -> Tensor:
        return (logits - logits.gather(1, labels[:, None])).scatter(1, labels[:, None], -torch.inf)

    with torch.no_grad():
        rivals = advantages(classifier.logits(images)).argsort(1, descending=True)[:, rank or 0, None]

    def margin(logits: Tensor, _: Tensor) -> Tensor:
        return advantages(logits).amax(1) if rank is None else advantages(logits).gather(1, rivals)[:, 0]

    attack = APGDAttack(
        lambda x: classifier.logits(x).float(), steps, loss="dlr", logger=_silent, **_options(ball, images)
    )
    attack.dlr_loss = margin
    attack.init_hyperparam(images)
    return attack.attack_single_run(images, labels)[3]


def square_attack(classifier: Classifier, ball: Ball, queries: int, images: Tensor, labels: Tensor) -> Tensor:
    """Square Attack (Andriushchenko et al., 2020), which reads only the logits."""
    from pyautoattack.square import SquareAttack

    height, width = images.shape[2:]
    if isinstance(ball, L2Ball) and (height != width or height < 25):
        side = 5 * max(3, -(-max(height, width) // 5))  # its L2 start tiles a square five by five
        images = F.pad(images, (0, side - width, 0, side - height), value=0.5)
    attack = SquareAttack(
        lambda x: classifier.logits(x[..., :height, :width]).float(), n_queries=queries, **_options(ball, images)
    )
    attack.init_hyperparam(images)
    return attack.attack_single_run(images, labels)[1][..., :height, :width]


@torch.no_grad()
def fooled(classifier: Classifier, ball: Ball, images: Tensor, attacked: Tensor, labels: Tensor) -> Tensor:
    """Which attacked images are misclassified, inside the ball and inside [0, 1]. No attack is taken at its word."""
    pixels = attacked.flatten(1)
    distance = torch.linalg.vector_norm(pixels - images.flatten(1), ball.order, dim=1)
    legal = (distance <= ball.radius * (1 + 1e-4) + 1e-6) & (pixels.amin(1) >= 0) & (pixels.amax(1) <= 1)
    return legal & (classifier.logits(attacked).argmax(1) != labels)


def _later_stages(
    classifier: Classifier, ball: Ball, steps: int, targets: int, queries: int
) -> Iterator[tuple[str, Attack]]:
    yield "margin", partial(margin_attack, classifier, ball, steps, None)
    for rank in range(targets):
        yield "targeted", partial(margin_attack, classifier, ball, steps, rank)
    if queries:
        yield "square", partial(square_attack, classifier, ball, queries)


def adversarial(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    norm: str = "linf",
    radius: float = 8 / 255,
    seed: int = 0,
    *,
    steps: int | None = None,
    step_size: float | None = None,
    iterations: int = 70,
    targets: int = 9,
    queries: int = 1000,
    batch_size: int = BATCH_SIZE,
) -> Robustness:
    """PGD's loss and error, beside the worst case over a cascade of attacks.

    `steps` and `step_size` are PGD's. Then come `iterations` of APGD on the margin, as many on each of the `targets`
    likeliest wrong classes, and `queries` of Square Attack. The true worst case can only be higher.

    >>> import torch
    >>> from torch import nn
    >>> from helpers import measure
    >>> model = nn.Sequential(nn.Flatten(), nn.Linear(1, 2))
    >>> _ = model.load_state_dict({"1.weight": torch.tensor([[-9.0], [9.0]]), "1.bias": torch.tensor([9.0, 0.0])})
    >>> images = torch.tensor([0.1, 0.45]).view(2, 1, 1, 1)  # the boundary is at 0.5
    >>> measure.adversarial(model, images, torch.tensor([0, 0]), radius=0.1).worst_error
    0.5
    """
    check_images(images)
    first = Pgd.checked(norm, radius, steps, step_size)
    check_count("iterations", iterations)
    check_count("targets", targets, 0)
    check_count("queries", queries, 0)
    with evaluating(model, images, labels, batch_size) as classifier:
        wrong = []
        broken = []
        losses = []
        for clean, attacked, answers in first.over(classifier, seed):
            with torch.no_grad():
                logits = classifier.logits(clean)
                losses.append(cross_entropy(classifier.logits(attacked), answers))
            wrong.append(logits.argmax(1) != answers)
            broken.append(fooled(classifier, first.ball, clean, attacked, answers))
        clean_wrong = torch.cat(wrong).cpu()
        pgd_wrong = torch.cat(broken).cpu()
        fallen = clean_wrong | pgd_wrong
        stages = {"clean": _share(clean_wrong), "pgd": _share(fallen)}
        torch.default_generator.manual_seed(seed_for(seed, "cascade"))  # pyautoattack draws from this one
        targets = min(targets, logits.shape[1] - 1)
        for name, attack in _later_stages(classifier, first.ball, iterations, targets, queries):
            standing = (~fallen).nonzero()[:, 0]
            for rows in standing.split(batch_size) if radius and len(standing) else ():
                clean, answers = classifier.batch(rows)
                clean = clean.float().contiguous()
                fallen[rows] = fooled(classifier, first.ball, clean, attack(clean, answers), answers).cpu()
            stages[name] = _share(fallen)
    found = {
        "pgd_loss": Estimate(torch.cat(losses).cpu()),
        "pgd_error": Proportion(pgd_wrong.double()),
        "worst_error": Proportion(fallen.double()),
    }
    return Robustness(**fields_of(found), stages=stages)


def _share(mask: Tensor) -> float:
    return float(mask.double().mean())
