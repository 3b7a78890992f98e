"""The study's ten questions. They are part of its plan: list any change on the protocol page."""

import math

from helpers.analysis.claims import Claim
from helpers.analysis.effects import MARGINS
from helpers.analysis.questions import Question
from helpers.analysis.results import Results
from helpers.study.measures.attacks import MEDIAN_DISTANCE, PGD_ERROR, PGD_LOSS
from helpers.study.measures.errors import CORRUPTION_ERROR, DOMAIN_ERROR, OTHER_ERROR
from helpers.study.measures.flatness import TRACE
from helpers.study.measures.twins import TEMPERED_LOSS

_DISTANCE = MEDIAN_DISTANCE.at(norm="linf")
_MAY_BE_MASKED = "That is what PGD finds, and PGD can be misled."


def _sam_is_sharper(results: Results) -> str:
    gap = Claim("augmentation", TRACE, baseline="augmix").effect(results, results.method_of("sam")).mean
    if math.isnan(gap):
        return "SAM's trace and AugMix's were not both measured"
    return f"SAM's trace is {100 * gap:.0f} % above AugMix's, so it is not as flat" if gap > MARGINS["%"] else ""


QUESTIONS = [
    Question(
        "Does augmentation flatten the minimum?",
        Claim("augmentation", TRACE),
        "augmix",
        "going from ERM to AugMix",
        "flatness#table-1",
        "Table 1",
    ),
    Question(
        "Does augmentation lower the error on corrupted images?",
        Claim("augmentation", CORRUPTION_ERROR),
        "augmix",
        "going from ERM to AugMix",
        "generalization#table-2",
        "Table 2",
    ),
    Question(
        "Does augmentation lower the error on unseen domains?",
        Claim("augmentation", DOMAIN_ERROR),
        "augmix",
        "going from ERM to AugMix",
        "generalization#table-3",
        "Table 3",
    ),
    Question(
        "Does smoothing leave flatness unharmed?",
        Claim("smoothing", TRACE),
        "erm",
        "smoothing ERM's labels",
        "flatness#smoothing-and-flatness",
        asks_for_no_harm=True,
    ),
    Question(
        "Does smoothing lower the loss under attack by more than a temperature does?",
        Claim("smoothing", PGD_LOSS.at(norm="linf"), control=TEMPERED_LOSS.at(norm="linf")),
        "erm",
        "going from hard labels at the same confidence to smoothed ones",
        "adversarial#temperature",
        "Table 4",
        caveat=_MAY_BE_MASKED,
    ),
    Question(
        "Does smoothing lower the error under PGD?",
        Claim("smoothing", PGD_ERROR.at(norm="linf")),
        "erm",
        "smoothing ERM's labels",
        "adversarial#table-5",
        "Table 5",
        caveat=_MAY_BE_MASKED,
    ),
    Question(
        "Does smoothing move the boundary away?",
        Claim("smoothing", _DISTANCE, raises=True),
        "erm",
        "smoothing ERM's labels",
        "adversarial#distance",
    ),
    Question(
        "Does smoothing help FGSM training?",
        Claim("fgsm", _DISTANCE, raises=True),
        "fgsm",
        "smoothing the labels in FGSM training",
        "adversarial#table-9",
        "Table 9",
        Claim("fgsm", PGD_ERROR.at(norm="linf")),
    ),
    Question(
        "Is flatness the cause: does SAM, if it is as flat, gain as much?",
        Claim("augmentation", CORRUPTION_ERROR, baseline="augmix"),
        "sam",
        "going from AugMix to SAM",
        "beyond#sam",
        asks_for_no_harm=True,
        premise=_sam_is_sharper,
    ),
    Question(
        "Does the ball noise that the theory asks for help, outside the noise corruptions?",
        Claim("augmentation", OTHER_ERROR),
        "ball",
        "adding ball noise to ERM",
        "beyond#ball-noise",
    ),
]
