"""Every term of a method, and the one parser of names such as `augmix+ball@2` or `fgsm@4/255`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from helpers.augment import mixing, pixmix, simple, style, users_own
from helpers.augment.augmix import augmix
from helpers.augment.randaugment import randaugment
from helpers.augment.stages import Augmentation, Stage
from helpers.common import plugins
from helpers.common.cache import content_digest
from helpers.common.checks import InputError, check_number, read_number, unknown
from helpers.common.files import printable
from helpers.common.plugins import Plugin


class Number(NamedTuple):
    """What may follow a term's @. A default of None depends on the size of the images."""

    default: float | None
    lowest: float = 0
    highest: float = 1e6


@dataclass(frozen=True)
class Kind:
    label: str
    colour: str  # in every figure; from Okabe and Ito's and Paul Tol's sets, which colour-blind readers can tell apart
    transform: Callable | None = None  # it takes the term's number last
    number: Number | None = None
    load: Callable[["Term"], Stage] | None = None  # in place of `transform`, for a term that reads files
    changes_labels: bool = False
    objective: bool = False  # it changes how training goes, and is no function of the images
    addition: bool = False  # the paper has no such method, so it stays out of the paper's claims
    stands_in_for: str = ""


def _styleaug(term: "Term") -> Stage:
    paths = style.checkpoints()
    return Stage(term.label, f"{term} {content_digest(paths)}", style.StyleAug(paths, term.number or 0))


TERMS = {
    "erm": Kind("ERM", "#555555", lambda images, generator: images),
    "augmix": Kind("AugMix", "#0072b2", augmix),
    "pixmix": Kind("PixMix", "#cc79a7", load=lambda term: pixmix.stage(term.argument)),
    "randaugment": Kind("RandAugment", "#009e73", randaugment, Number(9, highest=30)),
    "styleaug": Kind("StyleAug", "#e69f00", number=Number(0.95, highest=1), load=_styleaug),
    "randconv": Kind("RandConv (in place of StyleAug)", "#e69f00", simple.randconv, stands_in_for="styleaug"),
    "cutout": Kind("CutOut", "#56b4e9", simple.cutout, Number(None)),
    "ball": Kind("Ball noise", "#d55e00", simple.ball, Number(None), addition=True),
    "mixup": Kind("Mixup", "#117733", mixing.mixup, Number(1, lowest=0.01), changes_labels=True, addition=True),
    "cutmix": Kind("CutMix", "#cc6677", mixing.cutmix, Number(1, lowest=0.01), changes_labels=True, addition=True),
    "jsd": Kind("JSD", "#555555", objective=True),
    "fgsm": Kind("FGSM training", "#332288", number=Number(2 / 255), objective=True),
    "nocrop": Kind("No crop or flip", "#aaaaaa", objective=True, addition=True),
    "sam": Kind("SAM", "#882255", number=Number(0.05), objective=True, addition=True),
}
_USERS_OWN = Kind("", "")


@dataclass(frozen=True)
class Term:
    name: str
    argument: str = ""
    plugin: Plugin | None = None

    def __str__(self) -> str:
        return printable(f"{self.name}@{self.argument}" if self.argument else self.name)

    @property
    def kind(self) -> Kind:
        return TERMS.get(self.name, _USERS_OWN)

    @property
    def label(self) -> str:
        return f"{self.kind.label} at {self.argument}" if self.argument else self.kind.label

    @property
    def number(self) -> float | None:
        return read_number(self.argument) if self.argument else self.kind.number and self.kind.number.default

    def stage(self) -> Stage:
        if self.kind.load:
            return self.kind.load(self)
        if (transform := self.kind.transform) is None:
            return users_own.stage(self.plugin or plugins.find(self.name))
        setting = [self.number] if self.kind.number else []
        return Stage(self.label, str(self), lambda *batch: transform(*batch, *setting), self.kind.changes_labels)


@dataclass(frozen=True)
class Method:
    """Augmentations, applied in order, and then any changes to the objective."""

    terms: tuple[Term, ...]
    # These depend on files, so `resolved` fills them in.
    label: str = ""
    identity: tuple[str, ...] = ()
    changes_labels: bool = False

    @property
    def name(self) -> str:
        return "+".join(map(str, self.terms))

    @property
    def family(self) -> str:
        """Without its settings and its consistency loss: `augmix+ball@2+jsd` gives augmix+ball."""
        return "+".join(term.name for term in self.terms if term.name != "jsd")

    @property
    def objectives(self) -> dict[str, float]:
        return {term.name: term.number or 0.0 for term in self.terms if term.kind.objective}

    @property
    def augments(self) -> bool:
        return any(not term.kind.objective for term in self.terms)

    @property
    def is_users_own(self) -> bool:
        return any(term.name not in TERMS for term in self.terms)

    def without(self, name: str) -> "Method":
        return Method(tuple(term for term in self.terms if term.name != name) or (Term("erm"),))

    def augmentation(self) -> Augmentation:
        terms = [term for term in self.terms if not term.kind.objective] or [Term("erm")]
        augmentation = Augmentation(tuple(term.stage() for term in terms))
        if "jsd" in self.objectives and augmentation.changes_labels:
            raise InputError(f"jsd compares views with one label, but {self.name} changes the labels.")
        return augmentation

    def resolved(self) -> "Method":
        """A user's file is read here, once, so that an edit during the study cannot pass for this code."""
        own = (term for term in self.terms if term.name not in TERMS and not term.plugin)
        found = {term: replace(term, plugin=plugins.find(term.name)) for term in own}
        terms = tuple(found.get(term, term) for term in self.terms)
        augmentation = Method(terms).augmentation()
        labels = [stage.label for stage in augmentation.stages if self.augments]
        labels += [term.label for term in self.terms if term.kind.objective]
        identity = tuple(stage.identity for stage in augmentation.stages)
        return Method(terms, " + ".join(labels), identity, augmentation.changes_labels)


def _spelt(number: float) -> str:
    forms = repr(number + 0.0).removesuffix(".0"), f"{round(255 * number)}/255"
    return min((form for form in forms if read_number(form) == number), key=len)


def _term(text: str) -> Term:
    if plugins.is_plugin(text):
        return Term(text)
    name, at, argument = (part.strip() for part in text.partition("@"))
    if (kind := TERMS.get(name := name.lower())) is None:
        raise unknown("augmentation", name, TERMS, ", or your own as file.py:function")
    if not at or (kind.load and not kind.number):
        return Term(name, argument)
    if not kind.number:
        raise InputError(f"{name} takes no argument, but got {text!r}.")
    try:
        number = read_number(argument)
    except InputError:
        raise InputError(f"{name}@ must be followed by a number, not {argument!r}.") from None
    check_number(f"The number in {text}", number, kind.number.lowest, kind.number.highest)
    return Term(name, "" if number == kind.number.default else _spelt(number))


def parse(method: str | Callable | Plugin) -> Method:
    """Every spelling of one method gives the same result. It reads no files."""
    if callable(method) or isinstance(method, Plugin):
        plugin = plugins.find(method)
        own = Method((Term(plugin.name, plugin=plugin),))
        return told_apart(own) if plugin.name.lower() in TERMS else own
    if not isinstance(method, str):
        raise InputError(f"An augmentation is named by a string, or is a callable, not {method!r}.")
    if not all(texts := [text.strip() for text in method.split("+")]):
        raise InputError(f"The method {method!r} has an empty term; write it like augmix+ball.")
    terms = list(map(_term, texts))
    objectives = {term.name: term for term in terms if term.kind.objective}
    augmentations = [term for term in terms if not term.kind.objective and term.name != "erm"]
    if "jsd" in objectives and len(objectives) == len(terms):
        raise InputError(f"jsd needs an augmentation, as in augmix+jsd; got {method!r}.")
    if not augmentations and (not objectives or "jsd" in objectives):
        augmentations = [Term("erm")]
    return Method((*augmentations, *(objectives[name] for name in sorted(objectives))))


def told_apart(method: Method) -> Method:
    """For callables that share a name, such as two lambdas."""
    return Method(tuple(replace(t, name=f"{t.name}-{t.plugin.identity[:6]}") if t.plugin else t for t in method.terms))


def recorded(name: str | Callable | Plugin) -> Method:
    """A method as records name it. They may hold any name."""
    if not isinstance(name, str):
        return parse(name)
    with suppress(InputError):
        return parse(name)
    return Method((Term(name),))


def get(name: str | Callable) -> Augmentation:
    """The augmentation of that name, called as `augmentation(images, generator=g)`.

    `a+b` applies a and then b. Your own is `file.py:function`, a function or a torchvision transform. One setting may
    follow an @, as in `ball@RADIUS`. Those that change labels, such as `mixup` and `cutmix`, are called as
    `augmentation.with_labels(images, probabilities, generator=g)`, and return both.

    >>> import torch
    >>> from helpers import augment
    >>> augment.get("augmix+ball@0.5")(torch.rand(4, 3, 32, 32), generator=torch.Generator().manual_seed(0)).shape
    torch.Size([4, 3, 32, 32])
    """
    method = parse(name)
    if method.objectives:
        name = next(iter(method.objectives))
        raise InputError(f"{name} changes the objective or the batches of a study's runs, and is no augmentation.")
    return method.augmentation()
