import pytest
import torch

from helpers import measure, plots, study
from helpers.data.domains import divide
from helpers.study import datasets, plan, profile
from helpers.study.store import Store
from tests.support import ONE_RUN, write_pictures


def run(**settings):
    sizes = {"augmentations": "augmix", "epochs": 5, "flatness_images": "all", "flatness_budget": 128}
    return study.run("smoke", **ONE_RUN | sizes | settings)


def test_tracking_changes_no_weight_and_ends_at_the_trained_network(home, monkeypatch, tmp_path):
    plain = run()
    weights = study.load_model(plain.run[0]).state_dict()
    afterwards = run(track=3)
    monkeypatch.setenv("ROBUSTBOOK_HOME", str(tmp_path / "other"))
    at_once = run(track=3)
    model = study.load_model(plain.run[0])
    assert at_once.equals(afterwards) and all(map(torch.equal, weights.values(), model.state_dict().values()))
    found = at_once.set_index("metric").value
    assert [name for name in found.index if "weight_norm" in name] == [f"tracked/weight_norm/{n}" for n in (14, 27, 40)]
    norm = torch.nn.utils.get_total_norm(model.parameters()).item()
    assert (found["tracked/clean_loss/40"], found["tracked/weight_norm/40"]) == pytest.approx((found.clean_loss, norm))
    dataset = datasets.load_dataset(*Store().names(plain.run[0])["images"], quiet=True)
    images = divide(dataset, plain.held_out[0], int(plain.seed[0]), int(plain.train_images[0])).sources[0]
    exact = measure.flatness(model, images.images, images.labels, only=["trace"]).trace
    assert found["tracked/trace/40"] == pytest.approx(exact, rel=0.5)
    assert found["tracked/train_loss/14"] > found["tracked/train_loss/40"]
    assert not list(Store().folder.rglob("snapshot*")) and not list(Store().folder.rglob("checkpoint*"))
    (line,) = plots.tracked(at_once, "weight_norm").panels[0].figure.axes[0].lines
    assert line.get_xydata()[-1].tolist() == pytest.approx([40, norm])


@pytest.mark.parametrize("domains", ["ab", "abcde"])
def test_the_last_point_is_the_last_step_however_many_domains_there_are(tmp_path, domains):
    folder = write_pictures(tmp_path, [f"{domain}/{name}" for domain in domains for name in ("cat", "dog")], count=10)
    run = plan.make(profile.load("smoke", {"dataset": folder, "batch_size": 4, "track": 3})).tasks[0].run
    assert run.tracked_steps[-1] == run.trainer(run.division(), torch.device("cpu")).schedule.steps
