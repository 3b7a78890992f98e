"""The `robustbook` command. Each subcommand imports its own machinery, so that --help answers at once."""

import argparse
import errno
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import helpers

_PROFILES = "quick (the default), smoke, digits, cpu, gpu, table1, paper, recorded, curvature"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="robustbook", description="Build the book, run its studies, or audit a classifier.")
    parser.add_argument("--version", action="version", version=helpers.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    shared = _Parser(add_help=False)
    add = shared.add_argument
    add("--profile", default="quick", help=f"{_PROFILES} or a YAML file")
    add("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="a setting; a list sweeps it")
    add("--jobs", type=_positive, metavar="N", help="runs at once (default: what the cores or GPUs hold; 64 on Slurm)")

    add = commands.add_parser("build", parents=[shared], help="run the study and render the book").add_argument
    add("--chapter", action="append", metavar="NAME", help="run only this chapter; may be repeated")
    add("--records", action="append", default=[], metavar="FILE", help="show these records instead of training")
    add("--recorded", action="store_true", help="train nothing, and show the recorded studies alone")
    add("--output", type=Path, default=Path("_build"), metavar="DIR", help="the book goes to DIR/html (_build)")

    add = commands.add_parser("study", parents=[shared], help="train and measure the grid of runs").add_argument
    add("--dry-run", action="store_true", help="list the runs, the missing data, and the time and disk needed")
    add("--csv", type=Path, metavar="FILE", help="write the records here, carrying on from any that it holds")
    add("--records", action="append", default=[], metavar="FILE", help="carry on from these records too")
    add("--output", type=Path, metavar="DIR", help="write the records, verdicts and figures here: CSV, LaTeX, PDF, SVG")
    add("--executor", choices=("local", "slurm"), default="local")
    add("--partition", help="Slurm: the partition")
    add("--time", type=_positive, metavar="MINUTES", help="Slurm: each job's limit, after which it is requeued (240)")
    add("--gpus", type=int, choices=(0, 1), help="Slurm: GPUs for each job (default: 1 if device is cuda, else 0)")
    add("--concurrency", type=_positive, dest="jobs", metavar="N", help="another name for --jobs")
    add("--sbatch", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="Slurm: any sbatch option")

    add = commands.add_parser("audit", help="measure and compare your own classifiers").add_argument
    add("model", nargs="+", metavar="MODEL", help="FILE.py:FUNCTION, a run's key, or timm/NAME")
    add("--data", required=True, metavar="NAME_OR_PATH", help="a data set's name, a folder of images or an .npz file")
    add("--weights", type=Path, action="append", metavar="FILE", help="one for each MODEL, or several for one")
    add("--entry", metavar="NAME", help="which of a checkpoint's sets of weights to take, such as state_dict_ema")
    add("--classes", type=Path, metavar="FILE", help="YAML that takes each class to outputs, as in `cat: 281-285`")
    add("--measures", metavar="LIST", help="such as clean,corruptions,flatness,distance (default: all that apply)")
    add("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="a setting, such as attack_images")
    add("--seed", type=int, default=0, help="draws the images (0)")
    add("--output", type=Path, default=Path("_audit"), metavar="DIR", help="for the page, tables and figures (_audit)")
    add("--images", type=_positive, default=1000, metavar="N", help="for errors (1000); attacks N/5, flatness 5N")
    add("--image-size", type=_positive, metavar="N", help="resize the images to N × N")
    add("--linf-radius", metavar="R", help="default: the data set's own, usually 8/255")
    add("--l2-radius", metavar="R", help="default: the data set's own, usually 0.5")
    add("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")
    return parser


def _cluster(options: argparse.Namespace) -> Any:
    slurm = {"partition": options.partition, "minutes": options.time, "gpus": options.gpus}
    given = {name: value for name, value in slurm.items() if value is not None}
    if options.executor == "slurm":
        from helpers.study.slurm import Cluster

        return Cluster(**given, sbatch=dict(options.sbatch))
    if given or options.sbatch:
        _parser().error("--partition, --time, --gpus and --sbatch need --executor slurm")
    return None


def _study(options: argparse.Namespace) -> int:
    from helpers import study
    from helpers.common import files
    from helpers.common.checks import InputError
    from helpers.study import dry_run, profile

    cluster = _cluster(options)
    settings = profile.given(dict(options.p)).values
    csv = options.csv or (options.output and options.output / "records.csv")
    if options.dry_run:
        print(*dry_run.describe(options.profile, settings, options.jobs, csv, options.records, not cluster), sep="\n")
        return 0
    from helpers import analysis, export

    for path in (options.output / name for name in export.NAMES) if options.output else ():
        files.check_writable(path)
        if any(path.resolve() == Path(given).expanduser().resolve() for given in (csv, *options.records)):
            raise InputError(f"--output writes {path}, so the records need another name.")
    found = study.run(options.profile, jobs=options.jobs, csv=csv, records=options.records, cluster=cluster, **settings)
    verdicts = analysis.verdicts(found)
    print(export.as_text(found, verdicts))
    if options.output:
        export.publish(found, verdicts, options.output)
        print(f"\nThe tables and figures are in {options.output}.")
    return int((found.status != "ok").any())


def _run(options: argparse.Namespace) -> int:
    if options.command == "study":
        return _study(options)
    if options.command == "build":
        from helpers.book.build import build

        if options.recorded and options.records:
            _parser().error("--recorded shows the recorded studies alone, so it cannot take --records")
        arguments = (options.profile, dict(options.p), options.chapter, options.output, options.records, options.jobs)
        return build(*arguments, trains=not options.recorded)
    from helpers.audit import audit
    from helpers.study import profile

    named = {name: value for name, value in vars(options).items() if name not in ("command", "p")}
    found = audit(**named | profile.given(dict(options.p)).values)
    return int((found.records.status != "ok").any())


def main(arguments: Sequence[str] | None = None) -> int:
    """The status is 0 for success, 1 if some work failed, 2 for bad input, and 128 + the signal if it was stopped."""
    options = _parser().parse_args(arguments)
    if arguments is None:  # the process is ours, and the collector would take a third of the time of importing
        gc.set_threshold(100_000)
    try:
        from helpers.common.checks import InputError
        from helpers.common.terminal import say_warning
    except KeyboardInterrupt:
        return 130
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal can show λ, or a user's names
    try:
        with warnings.catch_warnings():
            warnings.showwarning = say_warning  # type: ignore[assignment]
            return _run(options)
    except InputError as error:
        message, status = str(error), 2
    except OSError as error:
        message, status = f"{error.filename or 'The system says'}: {error.strerror or error}.", 1
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message += " The disk is full. Everything saved so far is intact: free some space and run this again."
    except KeyboardInterrupt as stop:
        message = "Stopped." + " The same command carries on from here." * (options.command != "audit")
        status = 128 + getattr(stop, "number", 2)
    print(f"robustbook: {message}", file=sys.stderr)
    return status
