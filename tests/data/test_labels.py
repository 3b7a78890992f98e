"""Whatever gives the labels, each picture has its own, or the data is refused by name."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ChainDataset, DataLoader, IterableDataset, Subset, SubsetRandomSampler

from helpers import data
from helpers.common.checks import InputError
from helpers.data.dataset import DataWarning

pytestmark = pytest.mark.filterwarnings("error::helpers.data.dataset.DataWarning")

NAMES = ["ant", "bee", "cow"]


def picture(number):
    """Its first pixel is its number, and its class is that modulo 3."""
    pixels = np.full((8, 8), 200, np.uint8)
    pixels[0, 0] = number
    return Image.fromarray(pixels)


def seen(split, classes):
    return sorted(zip(split.pixels[:, 0, 0, 0].tolist(), (classes[label] for label in split.labels), strict=True))


def truth(numbers):
    return [(number, NAMES[number % 3]) for number in numbers]


def folder(root, numbers=range(12), place="{number}.png", row="{file},{name}", heading="file_name,label"):
    lines = [heading]
    for number in numbers:
        values = {"number": number, "name": NAMES[number % 3], "index": number % 3, "half": number % 2}
        file = place.format(**values)
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        picture(number).save(root / file)
        lines.append(row.format(file=file, **values))
    if heading:
        (root / "metadata.csv").write_text("\n".join(lines))
    return root


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"place": "part_{half}/{number}.png"},
        {"place": "a b/{number}.png", "row": "{name}; ./{file} ;x", "heading": "\ufeffClass;File Name;note"},
        {"place": "a/{number}.png", "row": "a\\{number}.png,{name},{half}\n,,", "heading": "file_name,label,category"},
        {"numbers": [*range(12), 0]},
    ],
)
def test_a_table_gives_the_labels(tmp_path, form):
    found = data.load(folder(tmp_path / "wrapped", **form).parent)
    assert found.classes == NAMES and seen(found.everything, NAMES) == truth(range(12))


def test_json_lines_and_the_order_of_rows_change_nothing(tmp_path):
    expected = data.load(folder(tmp_path)).digest
    (tmp_path / "metadata.csv").unlink()
    rows = [{"file_name": f"{number}.png", "label": number % 3} for number in reversed(range(12))]
    (tmp_path / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert data.load(tmp_path).digest == expected


def test_whole_numbers_are_kept(tmp_path):
    folder(tmp_path, [0, 2, 10, 12, 14, 22], "{number}/a.png", "{file},{number}.0")
    found = data.load(tmp_path).parts["train"]
    assert torch.equal(found.labels, found.pixels[:, 0, 0, 0].long())
    table = tmp_path / "metadata.csv"
    table.write_text(table.read_text().replace("22.0", "-1").replace("14.0", "2").replace("12.0", "0"))
    with pytest.warns(DataWarning, match="22/a.png"):
        assert len(data.load(tmp_path).classes) == 11


@pytest.mark.parametrize("stray", ["?", "unknown", "1o", "-2"])
def test_a_stray_word_among_numbers_is_refused_but_a_whole_class_may_be_one(tmp_path, stray):
    table = folder(tmp_path, row="{file},{index}") / "metadata.csv"
    text = table.read_text()
    table.write_text(text.replace("7.png,1", f"7.png,{stray}"))
    with pytest.raises(InputError, match=r"7\.png the label"):
        data.load(tmp_path)
    table.write_text(text.replace(",2", ",blank"))
    assert data.load(tmp_path).classes == ["0", "1", "blank"]


def test_whole_numbers_as_numpy_writes_them(tmp_path):
    found = data.load(folder(tmp_path, [0, 2, 10, 12], row="{file},{number:.18e}")).everything
    assert torch.equal(found.labels, found.pixels[:, 0, 0, 0].long())


@pytest.mark.parametrize("told_by", ["tables", "paths", "column"])
def test_splits_are_kept(tmp_path, told_by):
    lines = ["file_name,label" + ",split" * (told_by == "column")]
    for split, numbers in (("train", range(6)), ("test", range(6, 9)), ("validation", range(9, 12))):
        place = "images" if told_by == "column" else split
        folder(tmp_path / place, numbers, heading="file_name,label" * (told_by == "tables"))
        lines += [
            f"{place}/{number}.png,{name}" + f",{split}" * (told_by == "column") for number, name in truth(numbers)
        ]
    if told_by != "tables":
        (tmp_path / "metadata.csv").write_text("\n".join(lines))
    found = data.load(tmp_path)
    assert seen(found.train, found.classes) == truth(range(6)) and seen(found.test, NAMES) == truth(range(6, 9))
    assert "validation" in found.layout


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("file_name,label", "{file},{name}"),
        ("file_name,label", "{file},{index}"),
        ("file_name,text", "{file},{number}"),
    ],
)
def test_a_table_that_adds_nothing_leaves_the_folders_to_decide(tmp_path, heading, row):
    place = "domain{half}/{name}/{number}.png"
    found = data.load(folder(tmp_path / "with", place=place, row=row, heading=heading))
    assert found.digest == data.load(folder(tmp_path / "without", place=place, heading="")).digest


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1/7.png,bee\n", "", r"1/7\.png"),
        ("1/7.png,bee", "1/7.png,bee\n1/70.png,bee", r"70\.png"),
        ("1/7.png,bee", "1/7.png,bee\n1/7.png,cow", r"7\.png.*cow.*bee"),
        ("1/7.png,bee", ",bee", "row 8"),
        ("1/7.png,bee", "../outside.png,bee", "outside"),
        *(("1/7.png,bee", f"1/7.png{cell}", r"7\.png the label") for cell in ("", ",NA", ",0.5", ',"[1, 2]"')),
        *(("1/7.png,bee", f"1/7.png,{cell}", r"7\.png the label") for cell in ("#DIV/0!", "inf", "5e-01", "b\tee")),
        ("1/7.png,bee", "1/7.png,bee,cow", "Cannot read"),
        ("label", "class,target", "class and target"),
        ("label", "label,Label", "label and Label"),
        ("label", "species", "species"),
        ("file_name", "id", "file_name"),
    ],
)
def test_faulty_tables(tmp_path, old, new, cause):
    picture(0).save(tmp_path / "outside.png")
    table = folder(tmp_path / "set", place="{half}/{number}.png") / "metadata.csv"
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        data.load(table.parent)


@pytest.mark.parametrize("link", ["test", "train/St. Bernard", "train/ant/more", "train/ant/9.png", "metadata.csv"])
def test_a_dead_link_is_refused(tmp_path, link):
    folder(tmp_path, place="train/{name}/{number:02}.png", heading="")
    (tmp_path / "README.md").symlink_to("gone")
    data.load(tmp_path)
    (tmp_path / link).symlink_to("gone")
    with pytest.raises(InputError, match=f"{Path(link).name} is a link"):
        data.load(tmp_path)


class Rows:
    """As a Hugging Face data set is."""

    def __init__(self, numbers, names=NAMES):
        self.features = {"label": SimpleNamespace(names=names)}
        self.rows = [{"image": picture(n), "label": names.index(name)} for n, name in truth(numbers) if name in names]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


class Stream(IterableDataset):
    def __init__(self, numbers, names):
        self.classes, self.rows = names, Rows(numbers, names).rows

    def __iter__(self):
        return iter(self.rows)


def whole(rows):
    return Subset(rows, range(len(rows)))


def test_whatever_a_data_loader_takes_and_the_loader_itself():
    rows = Rows(range(12))
    pairs = [(picture(number), name) for number, name in truth(range(12))]
    sources = [
        rows,
        pairs,
        iter(pairs),
        DataLoader(rows, 5, shuffle=True, drop_last=True),
        DataLoader(Rows(range(20)), 5, sampler=SubsetRandomSampler(range(12))),
        DataLoader(Stream(range(12), NAMES), 5),
        whole(Rows(range(5))) + Rows(range(5, 12)),
        ChainDataset([Stream(range(5), NAMES), Stream(range(5, 12), NAMES)]),
    ]
    found = list(map(data.load, sources))
    assert seen(found[0].everything, NAMES) == truth(range(12))
    assert {(each.digest, *each.classes) for each in found} == {(found[0].digest, *NAMES)}
    with pytest.raises(InputError, match="other images in each epoch"):
        data.load(DataLoader(rows, sampler=torch.utils.data.WeightedRandomSampler([1] * 12, 12)))
    with pytest.raises(InputError, match="collate_fn"):
        data.load(DataLoader(rows, collate_fn=list))


def test_joined_data_sets_whose_classes_differ_are_refused():
    pair = whole(Rows(range(6))) + Rows(range(6, 12), NAMES[1:])
    wrapper = Rows(range(6))
    wrapper.features, wrapper.rows = None, pair
    chain = ChainDataset([Stream(range(6), NAMES), Stream(range(6), NAMES[::-1])])
    unnamed = whole(Rows(range(6))) + [(picture(0), 0)]  # noqa: RUF005
    for source in (pair, whole(pair), wrapper, DataLoader(chain), unnamed):
        with pytest.raises(InputError, match="different classes"):
            data.load(source)
    wrapper.classes = NAMES
    assert data.load(wrapper).classes == NAMES
