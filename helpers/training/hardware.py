"""Which device and precision to use."""

import functools
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from helpers.common.checks import InputError, unknown
from helpers.common.terminal import say


def check_device_name(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name.lower()):
        raise unknown("device", name, ("auto", "cpu", "cuda", "cuda:0", "mps"))
    return name.lower()


@functools.cache
def _fault(device: torch.device) -> str:
    """Why this PyTorch cannot compute there, if it cannot. It counts GPUs that it has no kernels for."""
    try:
        ones = torch.ones(1, 1, 3, 3, device=device)
        torch.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".")
    return ""


def _present() -> list[torch.device]:
    cuda = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return cuda + [torch.device("mps")] * torch.backends.mps.is_available()


@functools.cache
def working_gpus() -> list[torch.device]:
    """Says, once, why it leaves any out."""
    for device in filter(_fault, _present()):
        say(f"PyTorch {torch.__version__} cannot use {device} ({_fault(device)}), so it is left out.")
    return [device for device in _present() if not _fault(device)]


def find_device(name: str = "auto") -> torch.device:
    name = check_device_name(name)
    if name == "auto":
        return next(iter(working_gpus()), torch.device("cpu"))
    device = torch.device(name)
    if device.type == "cpu":
        return device
    wanted = torch.device("cuda", 0) if name == "cuda" else device
    if wanted not in _present():
        count = sum(each.type == device.type for each in _present()) or "no"
        raise InputError(
            f"device is {name!r}, but this machine has {count} {device.type.upper()} GPU(s); use 'cpu' or 'auto'."
        )
    if fault := _fault(wanted):
        raise InputError(
            f"PyTorch {torch.__version__} cannot use {name}: {fault}. Install a build that suits it, or use 'cpu'."
        )
    return device


def measuring_device(device: torch.device) -> torch.device:
    """Apple's GPUs have no float64, which a confident model's loss needs, so their models are measured on the CPU."""
    return torch.device("cpu") if device.type == "mps" else device


def find_precision(name: str, device: torch.device) -> str:
    """For `auto`, bfloat16 where the hardware has it: emulated, it is slower than float32."""
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float32"
    return "bfloat16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def tuned_convolutions() -> Iterator[None]:
    """cuDNN times its algorithms on each new shape. That pays in training, and not in attacks, whose batches shrink."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    with suppress(OSError):
        if name := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            # A virtual machine may give one name to generations that round differently.
            return f"{name[1]} ({torch.backends.cpu.get_cpu_capability()})"
    return platform.processor() or platform.machine()
