"""How TensorFlow 2.15, on Python 3.10 and 3.11, differs from the later one on later Pythons."""

import importlib.metadata
import importlib.util
import os

_IS_2_15 = importlib.metadata.version("keras").startswith("2.")

# The major compute capabilities of the GPUs whose kernels are in the wheel.
GPU_KERNELS = range(5, 9) if _IS_2_15 else range(6, 10)

# A stored config that named one could not be read on TensorFlow 2.15.
NEWER_OPTIMIZER_ARGUMENTS = ("adaptive_epsilon",)

# On a CPU, the later XLA runs a program on its caller's thread.
XLA_HAS_A_THREAD = _IS_2_15

# On a CPU, XLA runs only our small networks, whose products cost less than a thread's call.
XLA_FLAGS = {"xla_cpu_multi_thread_eigen": "false"}
if not _IS_2_15:
    # The later XLA calls each operation of a loop apart, unless the loop touches few bytes and
    # has no product that a library computes. Larger loops than this are slower in one piece.
    # It also splits operations between threads, and waking those took a third of a small tick.
    XLA_FLAGS |= {
        "xla_backend_extra_options": "xla_cpu_small_while_loop_byte_threshold=500000",
        "xla_disable_hlo_passes": "dot-library-rewriter,cpu-parallel-task-assigner",
    }
    # An order that reuses buffers leaves little to hand to other threads, which costs more than
    # it gains. JAX reads the same variable, and an older one aborts on this flag.
    if importlib.util.find_spec("jaxlib") is None:
        XLA_FLAGS["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"


def prepare() -> None:
    """Loads no TensorFlow, and must come before TF-Agents does."""
    if importlib.util.find_spec("tf_agents") is None:
        raise ModuleNotFoundError(
            "pe-agents needs TF-Agents: pip install --no-deps tf-agents==0.19.0", name="tf_agents"
        )
    if not _IS_2_15:
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # TF-Agents is written on `tf.keras`.
