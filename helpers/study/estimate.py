"""The dry run: what a study would do, and the time and disk that it would take, from a short probe."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from helpers import measure
from helpers.data.dataset import Split
from helpers.data.domains import Division
from helpers.study.execution import unfinished
from helpers.study.local import default_jobs
from helpers.study.measurements import PGD_STEPS, RADIUS_FACTORS
from helpers.study.plan import Plan
from helpers.study.runs import Run
from helpers.study.source import NOT_DOWNLOADED
from helpers.study.store import Store
from helpers.study.tasks import Measurement, Task
from helpers.training import hardware

PROBE_VALUES = 128 * 3 * 32 * 32  # about one CIFAR batch; larger images are probed in smaller batches
GRADIENT, PRODUCT = 2.5, 10  # what an input gradient and a Hessian-vector product cost, in forward passes
SURVIVORS = 0.5  # the share of images that the later attacks are assumed to meet


@dataclass(frozen=True)
class Probe:
    """Seconds for each image."""

    step: float
    forward: float
    weight_bytes: int


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    work()
    start, repeats = time.perf_counter(), 0
    while not repeats or time.perf_counter() - start < 0.2:
        work()
        repeats += 1
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return (time.perf_counter() - start) / repeats


def _probe(run: Run, device: torch.device) -> Probe:
    """Trains on random pixels, so that it needs neither the data nor pretrained weights."""
    fitting = PROBE_VALUES // torch.Size(run.source.shape).numel() if device.type == "cpu" else run.settings.batch_size
    count = max(2, min(run.settings.batch_size, fitting))
    noise = Split(torch.randint(256, (count, *run.source.shape), dtype=torch.uint8), torch.zeros(count).long())
    trainer = run.trainer(Division([noise], [], noise, {}), device, pretrained=False)
    forward = _seconds(lambda: measure.evaluate(trainer.model, noise.images, noise.labels), device)
    step = _seconds(lambda: trainer.step(*trainer.batches[trainer.done]), device)
    return Probe(step / count, forward / count, sum(tensor.nbytes for tensor in trainer.model.state_dict().values()))


def _forward_passes(run: Run, measurement: Measurement) -> float:
    options, source = measurement.options, run.source
    flat = measurement.name in ("flatness", "rescaling", "surface")
    images = min(options.get("images") or source.test_images, source.train_images if flat else source.test_images)
    match measurement.name:
        case "flatness" | "rescaling":
            return images * (15 * PRODUCT + 4 * min(source.classes, 16) + 4 * options["draws"])
        case "surface":
            return images * 2 * options["points"] ** 2
        case "corruptions":
            return images * 75
        case "linf" | "l2" | "curves":
            later = (1 + options["targets"]) * options["iterations"] * GRADIENT + options["queries"]
            cascade = options["steps"] * GRADIENT + SURVIVORS * later
            return images * (
                len(RADIUS_FACTORS) * cascade + sum(PGD_STEPS) * GRADIENT if measurement.name == "curves" else cascade
            )
        case "translation":
            return images * 300  # single images cost several times their share of a batch
        case "control":
            return images * GRADIENT * sum(attack["steps"] for attack in options["attacks"]) + 2000
    return 2 * images


def _training_images(run: Run) -> int:
    settings, domains = run.settings, 3 if run.held_out else 1  # the published sets have three source domains
    if settings.steps:
        return settings.steps * settings.batch_size * domains
    return settings.epochs * run.train_images


def duration(seconds: float) -> str:
    unit, length = next(
        pair
        for pair in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
        if seconds >= 2 * pair[1] or pair[1] == 1
    )
    return f"{seconds / length:,.0f} {unit}"


def _cost(todo: list[Task], store: Store, device: torch.device) -> tuple[float, int]:
    probes: dict[tuple, Probe] = {}
    seconds, disk = 0.0, 0
    for task in todo:
        run = task.run
        # Of the augmentations, only the style network costs much beside the step.
        kind = (run.settings.model, run.source.shape, run.method.objectives, "styleaug" in run.method.augmentation)
        if kind not in probes:
            torch.set_num_threads(run.settings.threads)
            probes[kind] = _probe(run, device)
        seconds += 0.5 + probes[kind].forward * sum(_forward_passes(run, each) for each in task.measurements)
        disk += 4096 * len(task.measurements)
        if not store.has(run.key, "weights"):
            seconds += probes[kind].step * _training_images(run)
            disk += probes[kind].weight_bytes
    return seconds, disk


def describe(plan: Plan, store: Store, jobs: int | None, device: torch.device) -> Iterator[str]:
    todo = unfinished(plan.tasks, store)
    keys = {task.run.key for task in todo}
    for run in (task.run for task in plan.tasks):
        started = (
            "measure" if store.has(run.key, "weights") else "resume" if store.has(run.key, "checkpoint") else "train"
        )
        yield f"{started if run.key in keys else 'done':8} {run}"
    yield f"{len(plan.tasks)} runs: {len(plan.tasks) - len(todo)} done, {len(todo)} to do."
    yield from (f"Missing: {item}" for item in plan.missing)
    if todo:
        seconds, disk = _cost(todo, store, device)
        jobs = min(len(todo), jobs or min(map(default_jobs, todo)))
        absent = {task.run.source for task in todo if task.run.source.digest == NOT_DOWNLOADED}
        data = sum((source.train_images + source.test_images) * torch.Size(source.shape).numel() for source in absent)
        yield f"Time: about {duration(seconds / jobs)} with {jobs} job(s), probed on {hardware.describe(device)}."
        yield f"Disk: about {disk / 1e6:,.1f} MB in the store" + (
            f", and {data / 1e6:,.0f} MB of decoded data." if data else "."
        )
