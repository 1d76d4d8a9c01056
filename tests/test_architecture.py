"""What `import-linter` cannot see: names in code, and what an import drags in."""

import ast
import re
import subprocess
import sys

import gin
import pytest

from networks import keras
from pe_agents.agents import EnsembleAgent, QNetwork
from tests import helpers
from tests.agents.test_agents import SPECS, table

TASKS = r"bandit|packing|ab_?test|rollout_?agent|split_?policy|posterior"
ALGORITHMS = r"dqn|ensemble_?agent|q_?lambda|swarm|target_network|q_network|head_mask"
NETWORKS = r"\w+_network\b"
RUN = ("assembly", "drivers", "evaluation", "exports", "sweeps", "training")


def words(package):
    """Every name and every string of its code. Docstrings may speak of anything."""
    for path in (helpers.ROOT / "pe_agents" / package).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {x.value for x in nodes if isinstance(x, ast.Expr)}
        for node in (x for x in nodes if x not in docstrings):
            found = (getattr(node, x, None) for x in ("id", "attr", "name", "module", "value"))
            yield from (f"{path.name}: {word}" for word in found if isinstance(word, str))


@pytest.mark.parametrize(
    ("packages", "pattern"),
    [
        (RUN, f"{TASKS}|{ALGORITHMS}|{NETWORKS}|SampledBackup"),
        (("agents", "envs", "replay", "rules"), TASKS),
    ],
)
def test_general_code_names_no_task_and_the_run_no_algorithm(packages, pattern):
    names = {name for package in packages for name in words(package)}
    assert len(names) > 500
    assert not {name for name in names if re.search(pattern, name, re.IGNORECASE)}


def test_run_folders_need_no_tensorflow():
    imports = "from pe_agents.runs import files, folder, logs, migrations"
    code = f"{imports}; import sys; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=helpers.ROOT).returncode == 0


def test_an_agents_constructor_reads_nothing_from_gin():
    gin.parse_config(["SampledBackup.n_step = 7", "Exploration.initial_epsilon = 0.5"])
    q_network = QNetwork(SPECS[0].observation, SPECS[1], table, num_heads=1)
    agent = EnsembleAgent(*SPECS, q_network, keras.optimizers.SGD(), target_update_period=1)
    assert agent.train_sequence_length == 2
    assert agent.collect_policy.epsilon() == 1
