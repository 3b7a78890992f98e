"""The data sets that go by a name. Each entry holds all that the package knows of one before reading it."""

import re
from dataclasses import dataclass, replace

GOOGLE_DRIVE = "https://drive.google.com/uc?id="
PACS_COPY = "https://github.com/MachineLearning2020/Homework3-PACS/archive/d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8.zip"


@dataclass(frozen=True)
class Archive:
    url: str
    file: str
    folders: tuple[str, ...]  # what people call it once unpacked; a download takes the first name
    md5: str | None = None
    images: int | None = None  # the check where no checksum is published
    layout: str = ""  # what a copy from elsewhere must hold


@dataclass(frozen=True)
class Attack:
    radius: float
    steps: int


@dataclass(frozen=True)
class Entry:
    """The defaults describe a user's own data."""

    title: str = ""
    archive: Archive | None = None
    corruptions: Archive | None = None
    side: int = 0
    largest_side: int | None = None  # for photographs of every size
    classes: int = 0
    test_images: int = 0
    domains: tuple[str, ...] = ()  # those that are held out in turn
    linf: Attack = Attack(8 / 255, 7)
    l2: Attack = Attack(0.5, 20)


def _zenodo(record: int, folder: str, md5: str) -> Archive:
    return Archive(f"https://zenodo.org/record/{record}/files/{folder}.tar", f"{folder}.tar", (folder,), md5)


def _domains(title: str, archive: Archive, classes: int, domains: tuple[str, ...], side: int | None = None) -> Entry:
    """One of DomainBed's. Without a `side`, its photographs are of every size."""
    assert archive.images
    layout = f"/<domain>/<class>/, with {archive.images:,} images of {classes} classes in {', '.join(domains)}"
    return Entry(
        title,
        replace(archive, layout=layout),
        side=side or 224,
        largest_side=None if side else 224,
        classes=classes,
        test_images=round(archive.images / 5),
        domains=domains,
    )


# Addresses and checksums are those of torchvision, torch-uncertainty and DomainBed, but for PACS's.
DATASETS = {
    "mnist5k": Entry("mnist5k", side=28, classes=10, test_images=1000, linf=Attack(0.05, 7), l2=Attack(1.0, 20)),
    "cifar10": Entry(
        "CIFAR-10",
        Archive(
            "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
            "cifar-10-python.tar.gz",
            ("cifar-10-batches-py", "cifar10", "CIFAR-10-dataset"),
            md5="c58f30108f718f92721af3b95e74349a",
            images=60_000,
        ),
        _zenodo(2535967, "CIFAR-10-C", "56bf5dcef84df0e2308c6dcbcbbd8499"),
        side=32,
        classes=10,
        test_images=10_000,
    ),
    "cifar100": Entry(
        "CIFAR-100",
        Archive(
            "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
            "cifar-100-python.tar.gz",
            ("cifar-100-python", "cifar100", "CIFAR-100-dataset"),
            md5="eb9058c3a382ffc7106e4002c42a8d85",
            images=60_000,
        ),
        _zenodo(3555552, "CIFAR-100-C", "11f0ed0f1191edbf9fa23466ae6021d3"),
        side=32,
        classes=100,
        test_images=10_000,
    ),
    "tinyimagenet": Entry(
        "Tiny ImageNet",
        Archive(
            "http://cs231n.stanford.edu/tiny-imagenet-200.zip",
            "tiny-imagenet-200.zip",
            ("tiny-imagenet-200", "tinyimagenet"),
            md5="90528d7ca1a48142e341f4ef8d21d0de",
            images=110_000,
        ),
        _zenodo(8206060, "Tiny-ImageNet-C", "f9c9a9dbdc11469f0b850190f7ad8be1"),
        side=64,
        classes=200,
        test_images=10_000,
        linf=Attack(3 / 255, 3),
    ),
    "pacs": _domains(
        "PACS",
        Archive(PACS_COPY, "PACS.zip", ("PACS", "kfold", "Homework3-PACS"), images=9_991),
        classes=7,
        domains=("art_painting", "cartoon", "photo", "sketch"),
        side=227,
    ),
    "vlcs": _domains(
        "VLCS",
        Archive(GOOGLE_DRIVE + "1skwblH1_okBwxWxmRsp9_qi15hyPpxg8", "VLCS.tar.gz", ("VLCS",), images=10_729),
        classes=5,
        domains=("Caltech101", "LabelMe", "SUN09", "VOC2007"),
    ),
    "officehome": _domains(
        "OfficeHome",
        Archive(
            GOOGLE_DRIVE + "1uY0pj7oFsjMxRwaD3Sxy0jgel0fsYXLC",
            "office_home.zip",
            ("office_home", "OfficeHomeDataset_10072016"),
            images=15_588,
        ),
        classes=65,
        domains=("Art", "Clipart", "Product", "Real World"),
    ),
}
MIXING_SET = Archive(  # PixMix's
    GOOGLE_DRIVE + "1qC2gIUx9ARU7zhgI4IwGD3YcFhm8J4cA",
    "fractals_and_fvis.tar",
    ("fractals_and_fvis",),
    md5="3619fb7e2c76130749d97913fdd3ab27",
)


def entry(location: str) -> Entry:
    return DATASETS.get(location, Entry())


def title(name: str) -> str:
    """How pages show a data set's name: `cifar10-subset` is CIFAR-10 subset."""
    head, _, rest = name.partition("-")
    return f"{DATASETS[head].title} {rest}".strip() if head in DATASETS else name


def squashed(name: str) -> str:
    """A name without its case and punctuation, so that CIFAR-10 is cifar10."""
    return re.sub(r"[-_ ]", "", name.lower())
