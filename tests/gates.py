"""The gates that size a part of a recorded study: `python -m tests.gates PROFILE PART [NAME VALUE ...]`.

They use a seed that the study does not, and compare no recipes' flatness or robustness, except that SAM must move the
trace. `recorded` is sized on ERM alone, with `augmentations erm`.
"""

import sys
from dataclasses import replace

import numpy as np
import torch
from pyautoattack import AutoAttack

from helpers import measure, study
from helpers.models.layout import in_fastest_layout
from helpers.study import plan, profile
from helpers.study.measures.entries import MEASURES
from helpers.training.loop import Schedule

SEED = 100
SAMPLES = 4


def network(run):
    return in_fastest_layout(study.load_model(run.key), torch.zeros(2, *run.data.shape))


def fitted(records):
    rows = records.query("label_smoothing == 0")
    if len(domains := rows[rows.metric.str.startswith("domain_error/")]):
        print(f"Accuracy on unseen domains: {1 - domains.value.mean():.1%} (at least 70 %)")
        return
    arms = rows.pivot_table("value", "augmentation", "metric", sort=False)
    for name, arm in arms.iterrows():
        loss = f"{arm.train_loss:.2g}, {arm.train_loss / arms.train_loss['erm']:.1f}× that of crops (at most 3)"
        print(f"{name}: training error {arm.train_error:.2%} (at most 2 %), and loss {loss}")


def decayed(run):
    settings = run.settings
    steps = run.steps(run.division())
    rates = map(Schedule(steps, settings.optimizer, settings.learning_rate).rate, range(steps))
    print(f"Accumulated decay: {sum(rates) * settings.weight_decay / (1 - 0.9):.1f} (in part E, at least 10)")


def measured_finely(run):
    model = network(run)
    traces = []
    for seed in range(SAMPLES):
        sample = replace(run.division(), seed=seed).train_sample(run.settings.flatness_images)
        found = measure.flatness(
            model, sample.images, sample.labels, seed, only="trace", budget=run.settings.flatness_budget
        )
        traces.append(found.trace)
    furthest = abs(traces / np.mean(traces) - 1).max()
    print(f"Traces: {np.round(traces)}; each is within {furthest:.1%} of their mean (under 10 %)")


def moved_by_sam(records):
    traces = records.query("metric == 'trace'").set_index("augmentation").value
    for name, trace in traces.filter(like="sam").items():
        print(f"{name} moves the trace of crops by {trace / traces['erm'] - 1:+.0%} (at least 30 %)")


def attacked_hard(run):
    model = network(run)
    sample = run.division().test_sample(run.settings.attack_images)
    images, labels = sample.images, sample.labels
    usual, longer = (measure.distance(model, images, labels, steps=steps).median for steps in (80, 320))
    print(f"Four times the steps move the median distance by {longer / usual - 1:+.2%} (under 3 %)")
    options = MEASURES["linf"].options(run.settings, run.data)
    del options["images"]
    ours = measure.adversarial(model, images, labels, **options).worst_error
    peer = AutoAttack(model.requires_grad_(False), eps=options["radius"], seed=0)
    theirs = measure.evaluate(model, peer.run_standard_evaluation(images.contiguous(), labels)[0], labels).error
    print(f"AutoAttack's error less our worst case: {100 * (theirs - ours):+.2f} points (at most 1)")


def main(name, part, *pairs):
    torch.set_num_threads(1)
    settings = {"dataset": part, "seeds": [SEED], "track": 0} | dict(zip(pairs[::2], pairs[1::2], strict=True))
    grids = profile.load(name, settings)
    fitted(study.run(name, only=("clean", "domains"), jobs=1, **settings))
    runs = [task.run for task in plan.make(grids).tasks if task.run.method.name == "erm"]
    decayed(runs[0])
    if "flatness" in grids[0].measures:
        measured_finely(runs[0])
    if "balls" in grids[0].measures:
        moved_by_sam(study.run(name, only=("flatness",), jobs=1, **settings))
    if "linf" in grids[0].measures and runs[-1].label_smoothing:
        attacked_hard(runs[-1])


if __name__ == "__main__":
    main(*sys.argv[1:])
