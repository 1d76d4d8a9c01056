"""Shows that each of the thesis' 49 games starts, learns for a few steps and exports."""

import tempfile
from pathlib import Path

import numpy as np
from absl import flags

import pe_agents
from launch import cli
from pe_agents import RunError
from pe_agents.runtime import libraries
from pe_agents.sweeps import planning

GIN_FILE = flags.DEFINE_string("gin_file", "swarm/atari.gin", "The agent.")
_SMALL = [
    "Experiment.num_envs = 2",
    "Experiment.replay_capacity = 100",
    "Schedule.warmup_steps = 40",
    "Schedule.batch_size = 4",
    "Evaluation.episodes = 1",
    "Atari.max_episode_frames = 120",
]


def try_game(game: str) -> str:
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        summary = pe_agents.train(
            GIN_FILE.value, _SMALL, env=game, steps=64, root_dir=folder, quiet=True
        )
        policy = tf.saved_model.load(f"{folder}/policy")
        frames = tf.zeros([1, 84, 84, 4], tf.uint8)
        q_values = policy.signatures["serving_default"](observation=frames)["q_values"]
    if not summary["updates"] or not np.isfinite(q_values).all():
        raise RunError("it made no update, or its export gives no finite values")
    return f"{summary['updates']} updates, {q_values.shape[-1]} actions"


def main() -> None:
    libraries.load_libraries()
    games = sorted(
        {str(job.request.env) for job in planning.plan(["sweeps/thesis.gin"], [], Path())}
    )
    failed = []
    for game in games:
        try:
            print(f"{game}: {try_game(game)}", flush=True)
        except pe_agents.Error as error:
            print(f"{game}: FAILED: {error}", flush=True)
            failed.append(game)
    if failed:
        raise RunError(f"{len(failed)} of {len(games)} games failed")
    print(f"All {len(games)} games ran.")


if __name__ == "__main__":
    cli.run(main)
