"""The compiled driver against TF-Agents' usual driver-and-dataset loop.

Both train the agent of `bandit/pe_pooling.gin`, one update on one transition a step.
They take turns, so that a slow spell of the machine falls on both.
"""

import statistics
import tempfile
import time

from absl import flags

import pe_agents
from launch import cli
from pe_agents import registry

GIN_FILE = flags.DEFINE_string("gin_file", "bandit/pe_pooling.gin", "A config with stock_dqn.")
ROUNDS = flags.DEFINE_integer("rounds", 5, "Turns for each side.")


def compiled_speed(steps: int = 300_000) -> float:
    """As `launch.train` reports it."""
    with tempfile.TemporaryDirectory() as folder:
        once = f"Evaluation.every_steps = {steps}"
        summary = pe_agents.train(GIN_FILE.value, once, steps=steps, root_dir=folder, quiet=True)
    return summary["steps_per_second"]


def usual_speed(steps: int = 2_000) -> float:
    """The loop of TF-Agents' own DQN example, with both halves in `tf.function`."""
    registry.load()
    from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
    from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
    from tf_agents.utils import common

    from pe_agents.config.request import Request
    from pe_agents.training import session

    with session.prepared(Request.create(GIN_FILE.value)) as trainer:
        agent, env = trainer.algorithm.agent, trainer.env  # type: ignore[attr-defined]
        replay = TFUniformReplayBuffer(agent.collect_data_spec, env.batch_size, max_length=2)
        driver = DynamicStepDriver(env, agent.collect_policy, [replay.add_batch], num_steps=1)
        collect = common.function(driver.run)
        for _ in range(2):
            collect()
        batches = iter(replay.as_dataset(sample_batch_size=1, num_steps=2).prefetch(3))
        train = common.function(lambda: agent.train(next(batches)[0]))

        def run(steps: int) -> float:
            start = time.perf_counter()
            for _ in range(steps):
                collect()
                train()
            return steps / (time.perf_counter() - start)

        run(20)  # Tracing is not timed.
        return run(steps)


def main() -> None:
    ratios = []
    print("compiled steps/s   usual steps/s   ratio")
    for _ in range(ROUNDS.value):
        compiled, usual = compiled_speed(), usual_speed()
        ratios.append(compiled / usual)
        print(f"{compiled:16,.0f}{usual:16,.0f}{ratios[-1]:8.0f}")
    print(f"Median ratio: {statistics.median(ratios):.0f}")


if __name__ == "__main__":
    cli.run(main)
