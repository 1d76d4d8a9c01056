import json
import subprocess
import sys

import pytest

from launch.__main__ import COMMANDS
from tests import helpers

PLAY_17_ARMS = """
import sys
import tensorflow as tf
policy = tf.saved_model.load(sys.argv[1])
arms = [[5, 1, 50]] * 17
arms[12] = [20, 19, 50]
outputs = policy.signatures["serving_default"](observation=tf.constant([arms], tf.float32))
assert not {"tf_agents", "tensorflow_probability", "pe_agents", "networks"} & set(sys.modules)
print(int(outputs["action"][0]), outputs["q_values"].shape)
"""


def python(*arguments, cwd=helpers.ROOT):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


@pytest.mark.slow
def test_train_evaluate_and_export_the_papers_agent(tmp_path):
    trained = helpers.run(
        "train",
        "--gin_file=gin_configs/bandit/pe_pooling.gin",
        "--gin_param=Evaluation.every_steps=600_000",
        "--steps=600000",
        cwd=tmp_path,
    )
    (folder,) = (tmp_path / "runs").iterdir()
    assert json.loads((folder / "summary.json").read_text())["eval_best_arm_share"] > 0.75
    assert "Device: " in trained.stdout
    # The progress bar is all that reaches stderr.
    assert all("steps/s" in line for line in trained.stderr.splitlines() if line)
    assert "return=" in trained.stderr

    evaluated = helpers.run("evaluate", f"--policy={folder}", "--episodes=50")
    names = [line.split()[0] for line in evaluated.stdout.splitlines()[1:6]]
    assert (names, evaluated.stderr) == (["agent", "Thompson", "UCB1", "oracle", "random"], "")

    helpers.run("export", f"--policy={folder}", f"--output={tmp_path / 'export'}")
    played = python("-c", PLAY_17_ARMS, tmp_path / "export", cwd=tmp_path)
    assert played.stdout == "12 (1, 1, 17)\n", played.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--stepz=3"], "stepz"),
        (["train", "--steps=many"], "many"),
        (["train", "swarm/gym.gin"], "unexpected argument"),
        (["train"], "--gin_file"),
        (["train", "--gin_file=nowhere.gin"], "nowhere.gin"),
        (["train", "--gin_file=swarm/gym.gin", "--steps=0"], "steps must be"),
        (["train", "--gin_file=swarm/atari.gin", "--env=ALE/Pang-v5"], "ALE/Pong-v5"),
        (["evaluate"], "--policy"),
        (["export", "--policy=nowhere", "--output=out"], "nowhere is not a run"),
        (["sweep", "--config=swarm/gym.gin", "--seeds=a"], "--seeds looks like"),
        (["report", "nowhere", "--output=out"], "no run folder in nowhere"),
        (["trian"], "did you mean train"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, tmp_path):
    result = helpers.run("__main__", *arguments, status=2, cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_loads_no_tensorflow(command):
    result = python("-X", "importtime", "-m", "launch", command, "--help")
    assert result.returncode == 0
    assert f"python -m launch.{command}" in result.stdout
    assert "absl.flags" in result.stderr
    assert "tensorflow" not in result.stderr
