import pytest

from helpers import study
from helpers.study import local
from tests.support import ONE_RUN


@pytest.mark.system
def test_a_worker_that_is_spawned_as_on_macos_gives_the_same_records(home, monkeypatch):
    grid = ONE_RUN | {"augmentations": [lambda images: images / 2]}
    forked = study.run("smoke", **grid)
    monkeypatch.setenv("ROBUSTBOOK_HOME", str(home / "other"))
    monkeypatch.setattr(local, "START_METHOD", "spawn")
    assert study.run("smoke", **grid).equals(forked) and set(forked.status) == {"ok"}
