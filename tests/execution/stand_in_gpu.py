"""A driver and a torch that claim to have a GPU."""

import os
from pathlib import Path

TORCH = """
from types import SimpleNamespace as Bag
cuda = Bag(get_device_name=lambda: "A stand-in", max_memory_reserved=lambda: 300 * 2**20)
version, manual_seed = Bag(cuda="13.0"), print
def zeros(size, device):
    if not {works}:
        raise RuntimeError("The NVIDIA driver on your system is too old")
    return Bag(add_=lambda value: Bag(item=lambda: value))
"""


def install_driver(monkeypatch, gpus=1, free_mb=80_000, driver="580.65.06", capability="9.0", mode="Default"):
    """`free_mb` may be a list, with a value for each GPU."""
    free = free_mb if isinstance(free_mb, list) else [free_mb] * gpus
    rows = "; ".join(f"echo GPU-{'ab'[i]}, A stand-in, {free[i]}, {driver}, {mode}" for i in range(gpus))
    capabilities = "; ".join([f"echo {capability}"] * gpus) if capability else "exit 2"
    install_nvidia_smi(monkeypatch, f"case $1 in *compute_cap) {capabilities};; *) {rows};; esac")


def install_nvidia_smi(monkeypatch, script):
    (program := Path("bin", "nvidia-smi").absolute()).parent.mkdir()
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def install_torch(monkeypatch, works=True):
    Path("site-packages").mkdir()
    Path("site-packages/torch.py").write_text(TORCH.format(works=works))
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()))
