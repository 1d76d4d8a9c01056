"""Which devices and how much memory there are, and why a GPU is missing.

TensorFlow is imported only by what needs it: a sweep's own process does without.
"""

import contextlib
import ctypes
import functools
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

from pe_agents.errors import ConfigError
from pe_agents.runtime import stack

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_OLDEST_DRIVER = 12_000  # The CUDA version that it supports, as the driver counts.
_CPU_FACTS = Path("/proc/cpuinfo")
_INSTALL = "pip install 'pe-agents[gpu]' adds its libraries"
# A kernel of the wheel's, and one that XLA compiles.
_TRIAL = """
import sys, tensorflow as tf
tf.config.set_soft_device_placement(False)
with tf.device(sys.argv[1]):
    ones = tf.cast(tf.ones([2], tf.int64), tf.float32)
    assert tf.function(tf.exp, jit_compile=True)(ones).numpy()[0] > 2
"""


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's bytes, or the lower limit of a container or a cluster job (a cgroup)."""
    limits, groups = [psutil.virtual_memory().total], root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controllers, path = line.split(":", 2)  # Version 2 names no controller.
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        top, own = root / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
        for group in (own, *own.parents):  # A container may see its own group as the top one.
            with contextlib.suppress(OSError, ValueError):  # No limit is written "max".
                limits.append(int((top / group / name).read_text()))
    return min(limits)


def present() -> list[str]:
    """Names such as "GPU:0"."""
    import tensorflow as tf

    names = [device.name.removeprefix("/device:") for device in tf.config.list_logical_devices()]
    return [name for name in names if not (name.startswith("GPU") and _fault(_card(name)))]


def prepare_gpus() -> None:
    """Hides those that cannot compute, and lets the others' memory grow as needed."""
    import tensorflow as tf

    cards = tf.config.get_visible_devices("GPU")
    # Too late if the caller has used the GPU already, and then the choice was theirs.
    with contextlib.suppress(RuntimeError, ValueError):
        if any(map(_fault, cards)):
            tf.config.set_visible_devices([card for card in cards if not _fault(card)], "GPU")
        for card in tf.config.get_visible_devices("GPU"):
            tf.config.experimental.set_memory_growth(card, True)


def find(requested: str) -> str:
    name = str(requested).upper().removeprefix("/").removeprefix("DEVICE:")
    name = name if ":" in name else f"{name}:0"
    if name not in present():
        reason = name.startswith("GPU") and "GPU:0" not in present() and _why_no_gpu()
        found = ", ".join(present()) + (f" ({reason})" if reason else "")
        raise ConfigError(f"there is no device {requested}; found {found}")
    return name


def describe(name: str) -> str:
    if name.startswith("CPU"):
        return name if "GPU:0" in present() else f"{name} ({_why_no_gpu() or 'no GPU found'})"
    return f"{name} ({processor(name)})"


def processor(name: str) -> str:
    """A device's make and model, on which rounding depends, and so a seed's exact result."""
    if not name.startswith("CPU"):
        return _details(_card(name)).get("device_name", "unnamed")
    cpu = _cpu()
    if "cpu family" not in cpu:
        return platform.machine()
    # A virtual machine may have a name as vague as "AMD EPYC".
    return f"{cpu['model name']} (family {cpu['cpu family']} model {cpu['model']})"


def has_bfloat16(name: str) -> bool:
    """In hardware. NVIDIA's GPUs do from Ampere on, and CPUs from Zen 4 and Sapphire Rapids."""
    if name.startswith("CPU"):
        uses_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
        return uses_onednn and "avx512_bf16" in _cpu().get("flags", "").split()
    return _details(_card(name)).get("compute_capability", (0, 0)) >= (8, 0)


def gpu_ids() -> list[str]:
    """Those that this process may hand to others, as `CUDA_VISIBLE_DEVICES` names them."""
    if VISIBLE_GPUS in os.environ:
        return [x for x in os.environ[VISIBLE_GPUS].split(",") if x.strip() not in ("", "-1")]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True, timeout=30).split()
    return []


def _why_no_gpu() -> str | None:
    """None on a machine that has nothing of CUDA. TensorFlow's own warning is silenced."""
    import tensorflow as tf

    if fault := next(filter(None, map(_fault, tf.config.list_physical_devices("GPU"))), None):
        return fault
    has_libraries = any(importlib.metadata.distributions(name="nvidia-cudnn-cu12"))
    if (driver := _driver()) is None:
        return "CUDA's libraries are installed, but no NVIDIA driver is" if has_libraries else None
    if VISIBLE_GPUS in os.environ and not gpu_ids():
        return f"{VISIBLE_GPUS} hides every GPU"
    if status := driver.cuInit(0):
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.pointer(name))
        return f"the NVIDIA driver answers {(name.value or b'error %d' % status).decode()}"
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.pointer(version))
    if version.value < _OLDEST_DRIVER:
        return f"the NVIDIA driver is for CUDA {version.value // 1000}, and TensorFlow needs 12"
    if not has_libraries:
        return f"there is a GPU, but TensorFlow cannot load CUDA: {_INSTALL}"
    return "TensorFlow refuses the GPU: TF_CPP_MIN_LOG_LEVEL=0 and --verbose show its reason"


def _driver() -> Any:
    with contextlib.suppress(OSError):
        return ctypes.CDLL("libcuda.so.1")
    return None


@functools.cache
def _fault(card: Any) -> str | None:
    """The driver must compile kernels for a card that the wheel lacks, and on some it cannot.

    TensorFlow may then abort, so another process tries first.
    """
    details = _details(card)
    if details.get("compute_capability", stack.GPU_KERNELS)[0] in stack.GPU_KERNELS:
        return None
    trial = subprocess.run(
        [sys.executable, "-c", _TRIAL, card.name.removeprefix("/physical_device:")],
        env=os.environ | {"TF_FORCE_GPU_ALLOW_GROWTH": "true"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if trial.returncode == 0:
        return None
    last_line = trial.stderr.strip().rpartition("\n")[2][:300]
    cause = re.findall(r"CUDA_ERROR_\w+", trial.stderr) or [last_line or "it crashed"]
    return f"TensorFlow cannot compute on the {details.get('device_name', 'GPU')}: {cause[0]}"


def _cpu() -> dict[str, str]:
    """What Linux tells of it. Other systems tell nothing."""
    text = _CPU_FACTS.read_text() if _CPU_FACTS.exists() else ""
    return dict(re.findall(r"^(.+?)\s*: (.+)$", text, re.MULTILINE))


def _card(name: str) -> Any:
    import tensorflow as tf

    cards, index = tf.config.get_visible_devices("GPU"), int(name.partition(":")[2])
    return cards[index] if index < len(cards) else None


def _details(card: Any) -> dict[str, Any]:
    import tensorflow as tf

    return tf.config.experimental.get_device_details(card) if card else {}
