"""What this machine has, found without loading a backend."""

import importlib.util
import os
from pathlib import Path

_NVIDIA_DEVICES = Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so")


def gpu_is_present() -> bool:
    """Whether there is an NVIDIA GPU that the user has not hidden. The backend may still lack its libraries."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and any(map(Path.exists, _NVIDIA_DEVICES))


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None
