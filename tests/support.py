"""Small things that several test files and the benchmarks use."""

import functools
import html
import re
import sys
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import torch
from PIL import Image

from helpers import augment
from helpers.data import catalogue
from helpers.study import records
from helpers.training.batches import Batches
from helpers.training.loop import Schedule, Trainer
from helpers.training.objectives import Objective

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "helpers"]
ONE_RUN = {"augmentations": "erm", "label_smoothing": 0, "seeds": 1, "measures": "clean"}


@functools.cache
def _two_photographs():
    from sklearn.datasets import load_sample_images

    return [np.array(Image.fromarray(photo).reduce(3)) for photo in load_sample_images().images]


def photographs(count, height=32, width=None):
    """Crops of two real photographs, as uint8 (N, 3, H, W)."""
    random, width = np.random.default_rng(0), width or height
    sources = _two_photographs()
    corners = zip(random.integers(142 - height, size=count), random.integers(213 - width, size=count), strict=True)
    crops = [sources[i % 2][top : top + height, left : left + width] for i, (top, left) in enumerate(corners)]
    return torch.tensor(np.array(crops)).permute(0, 3, 1, 2).contiguous()


def to_pillow(pixels):
    return Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy())


def from_pillow(picture):
    return torch.tensor(np.atleast_3d(np.array(picture))).permute(2, 0, 1)


def write_pictures(root, folders, count=5, size=12):
    for index, folder in enumerate(folders):
        (root / folder).mkdir(parents=True)
        for number, pixels in enumerate(photographs(count * len(folders), size)[index :: len(folders)]):
            to_pillow(pixels).save(root / folder / f"{number}.png")
    return root


def write_style_checkpoints(folder, without=None):
    """Random weights, with the names and shapes of the published files."""
    shapes = {"0.conv": (32, 3, 9, 9), "1.conv": (64, 32, 3, 3), "2.conv": (128, 64, 3, 3)}
    for layer in range(3, 8):
        shapes |= {f"{layer}.conv{i}": (128, 128, 3, 3) for i in (1, 2)}
        shapes |= {f"{layer}.fc_{kind}{i}": (128, 100) for kind in ("beta", "gamma") for i in (1, 2)}
    for layer, shape in {8: (64, 128, 3, 3), 9: (32, 64, 3, 3), 10: (3, 32, 9, 9)}.items():
        shapes |= {f"{layer}.conv": shape} | {f"{layer}.fc_{kind}": (shape[0], 100) for kind in ("beta", "gamma")}
    weights = {f"layers.{name}.weight": torch.randn(shape) / 10 for name, shape in shapes.items() if name != without}
    weights |= {f"layers.{name}.bias": torch.randn(shape[0]) for name, shape in shapes.items()} | {
        "extra": torch.ones(1)
    }
    root = torch.randn(100, 100).double() / 10
    embeddings = {
        "pbn_embedding_mean": torch.randn(100),
        "pbn_embedding_covariance": root @ root.T,
        "imagenet_embedding_mean": torch.randn(100).double(),
    }
    folder.mkdir(parents=True)
    torch.save({"state_dict_ghiasi": weights}, folder / "checkpoint_transformer.pth")
    torch.save(embeddings, folder / "checkpoint_embeddings.pth")
    return embeddings


def change_archive(monkeypatch, name, **changes):
    entry = catalogue.entry(name)
    monkeypatch.setitem(catalogue.DATASETS, name, replace(entry, archive=replace(entry.archive, **changes)))


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def trainer(
    model, split, method="erm", steps=10, device="cpu", batch_size=64, schedule=None, step_mode="eager", **objective
):
    views, place = 2 * objective.get("jsd", False), torch.device(device)
    flip = split.pixels.shape[1] == 3
    batches = Batches([split], augment.get(method), batch_size=batch_size, flip=flip, views=views, seed=0, device=place)
    return Trainer(model, batches, Objective(**objective), Schedule(steps, **(schedule or {})), step_mode=step_mode)


def trained(model, split, **options):
    list(trainer(model, split, **options))
    return model


def settings(**values):
    """Command-line arguments for a one-run study at smoke size, with `values` laid over it."""
    values = ONE_RUN | values
    return ["--profile", "smoke", *(part for name, value in values.items() for part in ("-p", name, str(value)))]


def weight_times(home):
    return {path: path.stat().st_mtime_ns for path in home.glob("store/runs/*/weights.safetensors")}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def results(cells, metric="corruption_error", **columns):
    """`cells` gives the values over seeds of each method, or of each (method, smoothing). None is a failed run."""
    rows = [
        {"dataset": "d", "augmentation": method, "method": method, "label_smoothing": smoothing, "seed": seed}
        | (
            {"metric": metric, "value": value, "status": "ok"}
            if value is not None
            else {"metric": "x", "status": "failed"}
        )
        | columns
        for key, values in cells.items()
        for method, smoothing in [key if isinstance(key, tuple) else (key, 0)]
        for seed, value in enumerate(values)
    ]
    return records.table(rows)


def visible(page):
    return re.sub(r"<[^>]*>", "", page).replace("\u00a0", " ")


def dead_links(site):
    from bs4 import BeautifulSoup

    pages = {path: BeautifulSoup(path.read_text(), "html.parser") for path in site.resolve().glob("[!_]*/**/*.html")}
    anchors = {
        path: {"", *map(html.unescape, re.findall(r' id="([^"]*)"', path.read_text()))}
        for path in site.resolve().rglob("*.html")
    }
    dead = []
    for path, page in pages.items():
        for link in (urlsplit(tag["href"]) for tag in page.select("a[href]")):
            target = (path.parent / link.path).resolve() if link.path else path
            if not link.scheme and not (target.exists() and link.fragment in anchors.get(target, {""})):
                dead.append((path.name, link.geturl()))
    return dead
