"""`ppo/gym.gin` beside Stable-Baselines3's PPO with the same sizes.

Each side is timed by the wall clock after two rollouts, our logs included and evaluation left out.
They take turns, so that a slow spell of the machine falls on both.
"""

import tempfile
from pathlib import Path

import pandas as pd
from absl import flags

import pe_agents
from benchmarks import peers
from launch import cli
from pe_agents.analysis import tables
from pe_agents.config import gin_text

ROUNDS = flags.DEFINE_integer("rounds", 3, "Turns for each side.", lower_bound=1)
ENVS = flags.DEFINE_multi_string("env", ["CartPole-v1", "LunarLander-v3"], "Gymnasium ids.")

_TIMED_ROLLOUTS = 16
_SIZES = ("Experiment.num_envs", "Schedule.update_every_steps", "Schedule.batch_size", "ppo.epochs")
_CONFIG = gin_text.bound_values([gin_text.PPO])
_ROLLOUT = _CONFIG["Schedule.update_every_steps"]


def our_speed(env: str) -> float:
    first, last = 2 * _ROLLOUT, (2 + _TIMED_ROLLOUTS) * _ROLLOUT
    bindings = {
        "Logging.every_steps": first,
        "Evaluation.at_start": False,
        "Evaluation.episodes": 1,
    }
    with tempfile.TemporaryDirectory() as folder:
        pe_agents.train(
            gin_text.PPO, bindings, env=env, steps=last + 1, root_dir=folder, quiet=True
        )
        seconds = pd.read_csv(Path(folder, "metrics.csv"), index_col="env_steps")["seconds"]
    return (last - first) / (seconds[last] - seconds[first])


def peer_speed(env: str, threads: int) -> float:
    sizes = [*map(_CONFIG.get, _SIZES), _TIMED_ROLLOUTS * _ROLLOUT, *_CONFIG["mlp_torso.units"]]
    return peers.run("sb3_ppo.py", env, threads, *sizes)[0]


def race(env: str) -> dict[str, str]:
    turns = [(peer_speed(env, 1), peer_speed(env, 0), our_speed(env)) for _ in range(ROUNDS.value)]
    speeds = pd.DataFrame(turns, columns=["Peer, one thread", "Peer, default threads", "Ours"])
    ratios = speeds["Ours"] / speeds.iloc[:, :2].max(axis=1)
    summary = f"{ratios.median():.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
    return {**speeds.median().map("{:,.0f}".format), "Times its faster setting": summary}


def main() -> None:
    table = pd.DataFrame({env: race(env) for env in ENVS.value}).T
    print(tables.markdown(table.rename_axis("Steps a second")))


if __name__ == "__main__":
    cli.run(main)
