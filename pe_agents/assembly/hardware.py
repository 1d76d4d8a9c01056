"""Where a run computes, and in what way."""

import dataclasses

import tensorflow as tf

from networks import keras
from networks.torsos import is_image, survives_bfloat16
from pe_agents.config.settings import Experiment
from pe_agents.envs import Environment, TensorEnvironment
from pe_agents.runtime import devices

_LEAST_BATCH_VALUES_FOR_GPU = 50_000


@dataclasses.dataclass(frozen=True)
class Hardware:
    """What `Experiment` asks for, and where it leaves a choice, what suits this machine."""

    device: str
    spares_gpu: bool  # There is one, but the run is too small for it.
    mixed_precision: bool
    prefetch: bool
    jit_compile: bool | None  # None leaves it to the network.

    @classmethod
    def choose(cls, experiment: Experiment, env: Environment, batch_size: int) -> "Hardware":
        leaves = tf.nest.flatten(env.time_step_spec().observation)
        is_hosted = not isinstance(env, TensorEnvironment)
        suits_gpu = gains_from_gpu(env, batch_size)
        has_gpu = experiment.device is None and "GPU:0" in devices.present()
        device = "GPU:0" if has_gpu and suits_gpu else devices.find(experiment.device or "CPU")
        suits_bfloat16 = (
            getattr(experiment.network, "suits_mixed_precision", False)
            and any(map(is_image, leaves))
            and all(map(survives_bfloat16, leaves))
            and devices.has_bfloat16(device)
        )
        return cls(
            device,
            spares_gpu=has_gpu and not suits_gpu,
            mixed_precision=_or_default(experiment.mixed_precision, suits_bfloat16),
            prefetch=is_hosted and _or_default(experiment.prefetch, device.startswith("GPU")),
            jit_compile=experiment.jit_compile,
        )

    def uses_xla(self, network: keras.Model) -> bool:
        convolves = any(isinstance(x, keras.layers.Conv2D) for x in network.submodules)
        return _or_default(self.jit_compile, self.device.startswith("GPU") or not convolves)

    @property
    def notice(self) -> str:
        advice = " (a GPU is unlikely to be faster at this size: see Experiment.device)"
        return devices.describe(self.device) + advice * self.spares_gpu


def gains_from_gpu(env: Environment, batch_size: int) -> bool:
    """A compiled loop would wait for a GPU at every step, and small batches barely use it."""
    leaves = tf.nest.flatten(env.time_step_spec().observation)
    values = batch_size * sum(leaf.shape.num_elements() for leaf in leaves)
    return not isinstance(env, TensorEnvironment) and values >= _LEAST_BATCH_VALUES_FOR_GPU


def _or_default(setting: bool | None, default: bool) -> bool:
    return default if setting is None else setting
