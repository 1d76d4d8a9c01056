"""Running the commands as a user does, and reading what they leave."""

import csv
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import matplotlib.image
import pytest
import tensorflow as tf

import pe_agents
from pe_agents.replay import reverb_replay

ROOT = Path(__file__).parents[1]
CLOCK_COLUMNS = ("steps_per_second", "seconds")

needs_reverb = pytest.mark.skipif(not reverb_replay.AVAILABLE, reason="Reverb has no wheel here")

# Bindings that shrink the shipped configs.
SMALL_GYM = [
    "Experiment.num_envs = 2",
    "Schedule.warmup_steps = 40",
    "Schedule.batch_size = 16",
    "Evaluation.episodes = 2",
    "Logging.every_steps = 40",
]
SMALL_ATARI = [
    "Experiment.num_envs = 2",
    "Schedule.warmup_steps = 40",
    "Schedule.batch_size = 4",
    "Evaluation.episodes = 1",
    "Atari.max_episode_frames = 120",
]
RING = "Experiment.replay = @RingReplay"
TINY_FILES = ["swarm/gym.gin", "agents/double.gin"]
TINY = [
    RING,
    "Experiment.num_envs = 2",
    "Experiment.replay_capacity = 100",
    "Experiment.jit_compile = False",
    "Experiment.optimizer = @SGD",
    "SampledBackup.n_step = 1",
    "multi_head_network.head_units = []",
    "multi_head_network.dueling = False",
    "Schedule.warmup_steps = 8",
    "Schedule.batch_size = 4",
    "Evaluation.episodes = 2",
    "Logging.every_steps = 8",
]


def flags(bindings):
    return [f"--gin_param={binding}" for binding in bindings]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start(command, *arguments, env=(), **options):
    return subprocess.Popen(
        [sys.executable, "-m", f"launch.{command}", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | dict(env),
        **options,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(command, *arguments, status=0, **options):
    result = finish(start(command, *arguments, **options))
    assert result.returncode == status, result.stdout + result.stderr
    return result


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def rows(folder, name="metrics.csv"):
    """A log's rows, without the columns that depend on the clock."""
    if not (folder / name).exists():
        return []
    with (folder / name).open() as file:
        return [
            {key: value for key, value in row.items() if key not in CLOCK_COLUMNS}
            for row in csv.DictReader(file)
        ]


def tensors(prefix):
    """A checkpoint's tensors, as bytes."""
    reader = tf.train.load_checkpoint(str(prefix))
    names = [name for name in reader.get_variable_to_shape_map() if "OBJECT_GRAPH" not in name]
    assert names
    return {name: reader.get_tensor(name).tobytes() for name in names}


def weights(folder):
    return tensors(folder / "policy/variables/variables")


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def scalars(folder):
    """TensorBoard's steps for each tag."""
    found = {}
    for path in sorted((folder / "tensorboard").iterdir()):
        for record in tf.data.TFRecordDataset(str(path)):
            event = tf.compat.v1.Event.FromString(record.numpy())
            for value in event.summary.value:
                if value.metadata.plugin_data.plugin_name == "scalars":
                    found.setdefault(value.tag, []).append(event.step)
    return found


def serve(folder, **inputs):
    policy = tf.saved_model.load(str(folder))
    outputs = policy.signatures["serving_default"](**tf.nest.map_structure(tf.constant, inputs))
    return {name: value.numpy() for name, value in outputs.items()}


def tiny(folder, *bindings, env="CartPole-v1", steps=16, **options):
    """The cheapest hosted run there is."""
    env = env if ":" in env or env == "CartPole-v1" else f"tests.toy_envs:{env}"
    return pe_agents.train(
        TINY_FILES, [*TINY, *bindings], env=env, steps=steps, root_dir=folder, **options
    )


def colours(picture):
    """How many pixels have each of the first three agents' colours."""
    pixels = matplotlib.image.imread(picture)[..., :3]
    wanted = map(matplotlib.colors.to_rgb, ("#0072B2", "#D55E00", "#009E73"))
    return [int((abs(pixels - colour).max(axis=-1) < 0.02).sum()) for colour in wanted]
