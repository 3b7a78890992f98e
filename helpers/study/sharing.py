"""How many runs this machine takes at once, and on which device each goes."""

import os
from collections.abc import Sequence

import psutil
import torch

from helpers.models import memory
from helpers.study.runs import Run
from helpers.training import hardware

MOST_ON_A_GPU = 4
PROCESS_BYTES = 2**30  # PyTorch itself on the host, and CUDA's context on a GPU


def devices(run: Run) -> list[torch.device]:
    device = hardware.find_device(run.settings.device)
    return hardware.working_gpus() if device.type == "cuda" and ":" not in run.settings.device else [device]


def _gpu_bytes(run: Run, device: torch.device) -> float:
    activations = memory.kept_for_gradient(run.network().eval(), torch.zeros(1, *run.data.shape))
    training = 1.5 * activations * run.batch_images * (3 if "jsd" in run.method.objectives else 1)
    return 2 * PROCESS_BYTES + 2 * run.data.bytes + max(training, memory.for_measuring(device))


def _jobs(run: Run) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    by_memory = psutil.virtual_memory().available // (PROCESS_BYTES + 3 * run.data.bytes)
    on_host = max(1, min(cores // run.settings.threads, by_memory))
    if (gpus := devices(run))[0].type != "cuda":
        return on_host
    fitting = min(int(torch.cuda.mem_get_info(gpu)[0] / _gpu_bytes(run, gpu)) for gpu in gpus)
    return len(gpus) * max(1, min(fitting, MOST_ON_A_GPU, on_host // len(gpus)))


def default_jobs(runs: Sequence[Run]) -> int:
    """As many as the cores and the memory hold. A small network leaves a GPU partly idle, so several share one."""
    kinds = {(run.data, run.model, run.batch_images, "jsd" in run.method.objectives): run for run in runs}
    return min(map(_jobs, kinds.values()))
