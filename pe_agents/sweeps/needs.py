"""What a run will ask of its machine. Only a worker, which has TensorFlow, can find out."""

import contextlib
import dataclasses
from typing import Any, NamedTuple

from pe_agents.config.request import Request

_PROCESS_BYTES = 1e9  # TensorFlow, the environments and the compiled programs.
_BYTES_PER_WEIGHT = 20  # With its target, its gradient and the optimiser's two moments.


class Needs(NamedTuple):
    data_bytes: float = 0  # Of the weights and the full replay, uncompressed.
    gpu: bool = False

    @property
    def memory(self) -> float:
        return _PROCESS_BYTES + self.data_bytes


def measure(request: Request) -> Needs:
    """Builds the agent on the CPU, with a replay of one transition."""
    from pe_agents.assembly import agent, hardware
    from pe_agents.config import loading
    from pe_agents.replay import Layout, RingReplay

    sizes = []

    def token_replay(layout: Layout, _: Any) -> RingReplay:
        sizes.append(RingReplay.bytes_needed(layout))
        return RingReplay(dataclasses.replace(layout, capacity=1))

    bindings = [*request.bindings, "Experiment.device = 'CPU'"]
    gpu = True  # If it cannot be built here, the run itself says why, unless it lacked a GPU.
    with contextlib.suppress(Exception), contextlib.ExitStack() as resources:
        resources.enter_context(loading.loaded(request.gin_files, bindings))
        built = agent.Agent(resources, token_replay)
        sizes.append(_BYTES_PER_WEIGHT * built.algorithm.network.count_params())
        gpu = hardware.gains_from_gpu(built.env, built.schedule.batch_size)
    device = request.bound_values().get("Experiment.device")
    return Needs(sum(sizes), gpu if device is None else "CPU" not in str(device).upper())
