"""The validated settings of one data set's grid. profiles/defaults.yaml describes each, and gives its default."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
)

from helpers.common import plugins
from helpers.common.checks import InputError, read_number, unknown
from helpers.training.hardware import check_device_name

MOST_RUNS = 10_000
MOST_REPEATS = 1_000_000  # of epochs, draws, queries and the like
T = TypeVar("T")


def plain_key(key: object) -> str:
    return re.sub(r"[-\s]+", "_", str(key).strip().lower())


def as_list(value: object) -> list:
    """A list from a list, one value, or text such as `a, b` or `[1,2]`, which is how papermill passes lists."""
    if isinstance(value, str):
        text = value.strip()
        inside = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
        return [item for part in inside.split(",") if (item := part.strip().strip("'\""))]
    return list(value) if isinstance(value, Collection) and not callable(value) else [value]


def _number(value: object) -> object:
    if isinstance(value, bool) or value is None:
        raise ValueError("it must be a number")
    return read_number(value) if isinstance(value, str) else value


def _unset(value: object) -> object:
    return (
        None if isinstance(value, str) and value.strip().lower() in ("", "auto", "all", "none", "null", "~") else value
    )


def _not_all(value: object) -> object:
    """Elsewhere `all` means "not set", which here would mean none."""
    if str(value).strip().lower() == "all":
        raise ValueError("name the methods, or set label_smoothing to 0")
    return value


def _code(value: object) -> str | plugins.Plugin:
    """A callable is packed at once, so that settings can travel to another process."""
    return plugins.find(value) if callable(value) else str(value)


def _seeds(value: object) -> object:
    """One bare number is a count, and 0 is the seed 0."""
    if re.fullmatch(r"\s*\d+\s*", str(value)):
        value = range(max(1, int(str(value))))
    if isinstance(value, range) and value[MOST_RUNS:]:
        raise ValueError(f"a study may have at most {MOST_RUNS:,} runs; for one seed of that number, put it in [ ]")
    return as_list(value)


def _one_of(*options: str) -> Callable[[object], str]:
    def check(value: object) -> str:
        if str(value).lower() not in options:
            raise unknown("choice", value, options)
        return str(value).lower()

    return check


def _measures(value: object, info: ValidationInfo) -> list[str]:
    """In the order of their entries, whose names come as the context, since they depend on this file."""
    known = info.context or ()
    chosen = known if str(value).lower() == "all" else list(map(_one_of(*known), as_list(value)))
    return [name for name in known if name in chosen]


Number = Annotated[float, BeforeValidator(_number), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Smoothing = Annotated[Number, Field(lt=1)]
Large = Annotated[int, BeforeValidator(_number), Field(ge=0, le=10**18)]
Images = Annotated[Large, Field(ge=1)]  # more than a data set has means all
Whole = Annotated[Large, Field(le=MOST_REPEATS)]
Side = Annotated[Large, Field(ge=8, le=4096)]
Name = Annotated[str, PlainValidator(lambda value: str(value))]  # pydantic would refuse a path that is not valid text
Code = Annotated[str | plugins.Plugin, PlainValidator(_code)]
Count = Annotated[Whole, Field(ge=1)]
Several = Annotated[Whole, Field(ge=2)]
Maybe = Annotated[T | None, BeforeValidator(_unset)]
Distinct = Annotated[tuple[T, ...], Field(min_length=1), AfterValidator(lambda items: tuple(dict.fromkeys(items)))]
Many = Annotated[Distinct[T], BeforeValidator(as_list)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    dataset: Name
    augmentations: Many[Code]
    label_smoothing: Many[Smoothing]
    unsmoothed: Annotated[Maybe[Many[Code]], BeforeValidator(_not_all)]
    seeds: Annotated[Distinct[Large], BeforeValidator(_seeds)]
    held_out: Maybe[Many[str]]

    source: Maybe[Name]
    image_size: Maybe[Side]
    max_image_size: Maybe[Side]
    train_images: Maybe[Annotated[Images, Field(ge=2)]]
    flip: Maybe[bool]

    model: Code
    epochs: Count
    steps: Maybe[Annotated[Large, Field(ge=1, le=100 * MOST_REPEATS)]]
    batch_size: Several
    optimizer: Annotated[str, BeforeValidator(_one_of("sgd", "adam"))]
    learning_rate: Positive
    weight_decay: Number
    freeze_batch_norm: bool
    validate_every: Annotated[Large, Field(ge=1)]
    precision: Annotated[str, BeforeValidator(_one_of("auto", "float32", "bfloat16"))]

    measures: Annotated[Distinct[str], BeforeValidator(_measures)]
    test_images: Maybe[Images]
    flatness_images: Maybe[Images]
    flatness_draws: Annotated[Whole, Field(ge=4)]
    flatness_budget: Annotated[Large, Field(ge=8)]
    flatness_estimators: Annotated[str, BeforeValidator(_one_of("converged", "paper"))]
    surface_images: Images
    surface_points: Annotated[Whole, Field(ge=3, le=101)]
    corruption_images: Maybe[Images]
    corruption_source: Annotated[str, BeforeValidator(_one_of("auto", "official", "regenerated"))]
    attack_images: Maybe[Images]
    linf_radius: Maybe[Annotated[Positive, Field(le=0.5)]]
    linf_steps: Maybe[Count]
    linf_step_size: Maybe[Positive]
    l2_radius: Maybe[Positive]
    l2_steps: Count
    l2_step_size: Maybe[Positive]
    attack_iterations: Count
    attack_targets: Whole
    attack_queries: Whole

    device: Annotated[str, AfterValidator(check_device_name)]
    step_mode: Annotated[str, BeforeValidator(_one_of("auto", "eager", "graph", "compile"))]
    threads: Annotated[Count, Field(le=1024)]
    checkpoint_seconds: Number

    gamma: Annotated[Number, Field(le=10)]
    epsilon: Smoothing
    slider_stops: Annotated[Several, Field(le=9)]

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


def validated(values: Mapping[str, object], origins: Mapping[str, str], measures: Sequence[str]) -> Settings:
    """`origins` says where each value was written, for the error message."""
    try:
        return Settings.model_validate(values, context=measures)
    except ValidationError as errors:
        error = errors.errors()[0]
        name = str(error["loc"][0])
        cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it must").rstrip(".")
        cause = "it needs at least one value" if error["type"] == "too_short" else cause
        cause = re.sub(r"(?<=equal to )\d+$", lambda limit: f"{int(limit[0]):,}", cause)
        raise InputError(f"{origins.get(name, '')}{name} cannot be {values[name]!r}: {cause}.") from None


# What an audit has no use for: every setting before `measures`, but for the size of the images.
TRAINING = set(itertools.takewhile("measures".__ne__, Settings.model_fields)) - {"image_size"}
