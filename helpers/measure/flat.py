"""The paper's five measures of flatness, and one that rescaling cannot fool. Lower is flatter for all six."""

from dataclasses import dataclass, field

from torch import Tensor, nn

from helpers.common.checks import check_count, check_number, unknown
from helpers.common.draws import seeded
from helpers.measure import sharpness
from helpers.measure.classifier import BATCH_SIZE, evaluating
from helpers.measure.estimate import Estimate, Measured, fields_of
from helpers.measure.hessian import Hessian, hutchinson, largest_eigenvalue, power_iteration
from helpers.measure.sampling import Sampler
from helpers.measure.trace import hessian_trace

ENOUGH_IMAGES = 30  # effective ones. With fewer, the sample has probably missed the images that matter most


@dataclass(frozen=True)
class Flatness(Measured):
    lambda_max: float
    trace: float
    pac_bayes: float
    lpf: float
    eps_sharpness: float
    adaptive_sharpness: float
    monte_carlo_error: dict[str, float] = field(default_factory=dict)  # the part that `per_image` does not show
    effective_images: dict[str, float] = field(default_factory=dict)  # how many images carry each measure

    @property
    def too_few(self) -> tuple[str, ...]:
        """The measures that rest on so few images that even their standard error cannot be trusted."""
        return tuple(name for name, count in self.effective_images.items() if count < ENOUGH_IMAGES)


def flatness(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    seed: int = 0,
    *,
    tau: float = 0.05,
    sigma: float = 0.05,
    epsilon: float = 0.1,
    rho: float = 0.1,
    draws: int = 100,
    budget: int = 256,
    estimators: str = "converged",
    batch_size: int = BATCH_SIZE,
) -> Flatness:
    """The flatness of the hard-label cross-entropy, over all of the model's parameters.

    `tau`, `sigma` and `epsilon` belong to μ_PAC-Bayes, LPF and ε-sharpness, and `rho` to adaptive sharpness. `draws`
    is the number of noisy copies of the weights; the search for μ_PAC-Bayes takes a fifth as many at each step.
    `estimators="paper"` takes 20 power steps for λ_max and 10 probes for the trace.

    Up to `budget` images are all used throughout. Of more, one forward pass finds the hard ones, which carry the
    curvature, and importance sampling picks `budget` for the Hessian, twice as many for ε-sharpness, and a quarter as
    many afresh for each pair of noisy copies. The standard errors cover this, and the sampling of the images given.

    >>> import torch
    >>> from torch import nn
    >>> from helpers import measure
    >>> zero = nn.Sequential(nn.Flatten(), nn.Linear(1, 2, bias=False)).requires_grad_(False)
    >>> _ = zero[1].weight.zero_()
    >>> round(measure.flatness(zero, torch.ones(2, 1, 1, 1), torch.tensor([0, 1])).trace, 4)  # (1 − ‖p‖²)‖x‖²
    0.5
    """
    for name, value in {"tau": tau, "sigma": sigma, "epsilon": epsilon, "rho": rho}.items():
        check_number(name, value, low=1e-9)
    if estimators not in ("converged", "paper"):
        raise unknown("choice of estimators", estimators, ("converged", "paper"))
    pairs = check_count("draws", draws, 4) // 2
    budget = check_count("budget", budget, 8)
    generator = seeded(check_count("seed", seed, 0), "hessian")
    with evaluating(model, images, labels, batch_size) as classifier:
        base = classifier.losses(classifier.theta)
        hardness = -(-base).expm1()  # 1 − p_y bounds the loss's gradient and curvature in the logits
        by_curvature = Sampler(hardness, budget, uniform=0.05)
        hessian = Hessian(classifier, by_curvature.draw(generator))
        if estimators == "paper":
            found = {"lambda_max": Estimate(hessian.curvatures(power_iteration(hessian, generator)))}
            found["trace"] = hutchinson(hessian, generator)
        else:
            found = {"lambda_max": largest_eigenvalue(hessian, by_curvature.draw(generator), generator)}
            found["trace"] = hessian_trace(classifier, hessian.sample, generator)

        # A finite step also upsets easy images, so these samples lean less on the hard ones.
        by_noise = Sampler(hardness.sqrt(), budget if len(base) <= budget else budget // 4, uniform=0.4)
        noise = sharpness.WeightNoise(classifier, base, by_noise, pairs, seed)
        search_noise = sharpness.WeightNoise(classifier, base, by_noise, max(2, pairs // 5), seed)
        hessian = Hessian(classifier, Sampler(hardness, 2 * budget, uniform=0.05).draw(generator))
        along_gradient = Sampler(hardness.sqrt(), 2 * budget, uniform=0.2).draw(generator)
        found["pac_bayes"] = sharpness.pac_bayes(search_noise, tau)
        found["lpf"] = sharpness.lpf(noise, sigma)
        found["eps_sharpness"] = sharpness.eps_sharpness(hessian, base, along_gradient, epsilon, seed)
        found["adaptive_sharpness"] = sharpness.adaptive_sharpness(noise, rho)
    return Flatness(
        **fields_of(found),
        monte_carlo_error={name: estimate.monte_carlo_error for name, estimate in found.items()},
        effective_images={name: estimate.effective_images for name, estimate in found.items()},
    )
