"""A Stable-Baselines3 user's first session, in a real notebook kernel."""

import json
import os
import subprocess
import sys

import nbclient
import nbformat
import pytest

from tests import helpers

CUE = """
import gymnasium, numpy as np, pe_agents

PRIZE = 1.0

class Cue(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(3)
        return self.cue, {}

    def step(self, action):
        return self.cue, PRIZE * (action == self.cue), True, False, {}
"""
LEARN = "run = pe_agents.learn(Cue, pe_agents.DQN(gamma=0.9), steps=2_000)\nrun"
CELLS = {
    "define": CUE,
    "train": "first = pe_agents.learn(Cue, steps=2_000)\nfirst",
    "change gamma": LEARN,
    "again": LEARN,
    "plot": "run.plot(ax=first.plot());",
    "train further": "run.learn(steps=3_000).metrics[['env_steps', 'updates']].iloc[-1].tolist()",
    "compare": (
        "scores = run.evaluate(episodes=30, baselines={'zero': lambda cue: 0})\n"
        "print(scores['agent']['return'].mean(), scores['zero']['return'].mean() < 0.7)"
    ),
    "export": "run.export('policy', best=True)\nprint([run.policy(cue) for cue in range(3)])",
    "edit": CUE.replace("PRIZE = 1.0", "PRIZE = 7.0"),
    "train on the edit": "pe_agents.learn(Cue, steps=2_000, quiet=True).summary['eval_return']",
}


@pytest.mark.slow
def test_from_a_class_in_a_cell_to_a_policy_in_another_process(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(helpers.ROOT))
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    nbclient.NotebookClient(notebook, timeout=400).execute(cwd=tmp_path)
    outputs = {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}
    said = {
        name: "".join(x.get("text") or x.data["text/plain"] for x in found)
        for name, found in outputs.items()
    }

    assert "100%|" in said["train"]
    assert "<Run of DQN() on Cue: 2,000 steps, return 1," in said["train"]
    assert "Training DQN(gamma=0.9) on Cue" in said["change gamma"]
    assert "is finished already" in said["again"]
    assert ["image/png" in x.data for x in outputs["plot"]] == [True]
    assert "[3000, 500]" in said["train further"]
    assert said["compare"] == "1.0 True\n"
    assert said["export"] == "[0, 1, 2]\n"
    assert said["train on the edit"] == "7.0"  # And nothing else, since it is quiet.

    (folder,) = tmp_path.glob("runs/*gamma*")
    assert "SampledBackup.gamma = 0.9\n" in (folder / "config.gin").read_text()
    play = "import pe_agents; print([pe_agents.load('policy')(cue) for cue in (2, 0)])"
    played = subprocess.check_output([sys.executable, "-c", play], cwd=tmp_path, text=True)
    assert json.loads(played) == [2, 0]
    (refusal,) = helpers.run("evaluate", f"--policy={folder}", status=2).stderr.splitlines()[-1:]
    assert "cannot import Cue" in refusal and "pe_agents.Run(folder, env=...)" in refusal
