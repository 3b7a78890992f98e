import gc
import os

import pytest
import torch
from filelock import FileLock

from helpers import data, models
from helpers.cli import main
from tests.support import settings, trained

os.environ["OMP_NUM_THREADS"] = "1"  # two test processes share two cores
os.environ["OMP_WAIT_POLICY"] = "passive"  # for the profiles that ask for more threads
torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    gc.freeze()  # the collector then passes over all that has been imported
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="there is no CUDA GPU"))


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory):
    """Tests never see the user's own store or data. The test processes share this one."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "home"
    (folder / "cache").mkdir(parents=True, exist_ok=True)
    os.environ["ROBUSTBOOK_HOME"] = str(folder)
    os.environ.pop("ROBUSTBOOK_DATA", None)
    return folder


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def home(shared_home, tmp_path, monkeypatch):
    """An empty store and data folder. Only the decoded cache is shared, to save time."""
    folder = tmp_path / "home"
    (folder / "data").mkdir(parents=True)
    (folder / "cache").symlink_to(shared_home / "cache")
    monkeypatch.setenv("ROBUSTBOOK_HOME", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture(scope="session")
def digits(shared_home):
    return data.load("mnist5k")


@pytest.fixture(scope="session")
def digit_model(digits):
    torch.manual_seed(0)
    return trained(models.build("tiny", 1, 10), digits.train, steps=150)


@pytest.fixture(scope="session")
def smoke_records(shared_home):
    """Every measure, on ERM with and without smoothing."""
    path = shared_home / "smoke.csv"
    with FileLock(path.with_suffix(".lock")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROBUSTBOOK_HOME", str(shared_home))
        grid = settings(label_smoothing="0,0.1", measures="all")
        assert path.exists() or main(["study", *grid, "--csv", str(path)]) == 0
    return path
