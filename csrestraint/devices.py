"""Where to compute, and how many conformers at a time."""

import torch

from csrestraint.errors import InputError

# Residues in a batch: on a CPU, few enough to stay near the cache.
_BATCH_RESIDUES = {"cpu": 1500, "cuda": 50_000}


def choose_device(name: str | torch.device) -> torch.device:
    """The device for "cpu", "cuda", "cuda:1" and so on, or for "auto": a GPU when there is one."""
    name = str(name).lower()
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if name != "cpu" else []
    choices = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name == "auto":
        return torch.device("cuda" if gpus else "cpu")
    if name not in choices:
        raise InputError(f"no device {name} here; choose among {', '.join(choices)}")
    return torch.device(name)


def batch_size(residues: int, device: torch.device) -> int:
    return max(1, _BATCH_RESIDUES[device.type] // residues)
