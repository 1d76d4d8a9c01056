"""Objects as bindings: which can be found again, and which edits make another run."""

import functools
import sys
import threading
import types
import warnings

import gin
import gymnasium
import numpy as np
import pytest

from pe_agents import ConfigError, envs, rules
from pe_agents.config import code_checksum, loading, objects
from pe_agents.front_end import environments
from tests import toy_envs

CELL = """
import functools, gymnasium, numpy as np, pandas as pd, threading, settings

PRICE, TABLE, FRAME = 1, np.zeros(3), pd.DataFrame({"demand": [5, 6]})
KINDS, LOCK = {"a", "b"}, threading.Lock()

@functools.cache
def helper():
    return 10

class Base(gymnasium.Env):
    metadata = {"render_modes": []}
    observation_space = gymnasium.spaces.Box(0, 4)
    action_space = gymnasium.spaces.Discrete(2)

    @property
    def cost(self):
        return 20

class Shop(Base):
    def step(self, action, tax=30):
        with LOCK:
            extra = [PRICE * x for x in TABLE] + [FRAME, KINDS, settings.RENT, open("data.csv")]
        return helper() + super().cost - action

def factory(size):
    return lambda: Shop(size)

make = factory(40)
UNREAD = 50
"""


@pytest.fixture
def cell(tmp_path, monkeypatch):
    """Runs a cell, and gives its names."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("1,2")
    monkeypatch.setitem(sys.modules, "settings", types.ModuleType("settings"))
    sys.modules["settings"].RENT = 1

    def run(code):
        exec(code, names := {"__name__": "a_notebook"})
        return names

    return run


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("- action", "+ action"),
        ("= 1,", "= 2,"),
        ("zeros", "ones"),
        ("[5, 6]", "[5, 7]"),
        ('"b"', '"c"'),
        ("10", "11"),
        ("20", "21"),
        ("30", "31"),
        ("40", "41"),
        ("0, 4", "0, 5"),
        ("UNREAD = 50", "settings.RENT = 2"),
        ("UNREAD = 50", "with open('data.csv', 'w') as file: file.write('1,3')"),
    ],
)
def test_an_edit_of_the_code_or_of_what_it_reads_changes_the_checksum(old, new, cell):
    before = code_checksum.of(cell(CELL)["make"])
    assert code_checksum.of(cell(CELL.replace(old, new))["make"]) != before


def test_comments_unread_values_and_use_do_not(cell):
    before = code_checksum.of(cell(CELL)["make"])
    names = cell("# A comment.\n" + CELL.replace("50", "51"))
    names["Shop"].action_space.sample()
    gymnasium.vector.SyncVectorEnv([names["Shop"]])
    names["helper"]()
    repr(names["Shop"].observation_space)
    assert code_checksum.of(names["make"]) == before


@gin.configurable(module="test_objects")
def receive(value=None):
    return value


def in_another_process(lines, monkeypatch, build):
    monkeypatch.setattr(objects, "_IN_THIS_PROCESS", {})
    with loading.loaded([], lines), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*has changed since")
        return build()


@pytest.mark.parametrize(
    "source",
    [
        functools.partial(toy_envs.Counter, length=3),
        functools.partial(toy_envs.Counter, np.int64(3)),
        toy_envs.Counter(3),
        gymnasium.make("Counter-v0"),
        "Counter-v0",
        "tests.toy_envs:Counter-v0",
    ],
    ids=["partial", "by position", "instance", "made", "id", "id with module"],
)
def test_an_environment_of_importable_parts_is_found_again(source, monkeypatch):
    env = in_another_process(environments.as_bindings(source), monkeypatch, envs.Gymnasium)
    env.restart(0)
    assert [env.advance([0]).outcome.is_last()[0] for _ in range(3)] == [False, False, True]


def test_values_keep_their_kind(monkeypatch):
    committee = rules.Committee(threshold=0.5)
    given = ["it's @home", "@greedy_actions", np.float32(0.5), float("inf"), {"k": (committee,)}]
    lines = objects.as_bindings({"receive.value": given})
    text, reference, number, infinity, nested = in_another_process(lines, monkeypatch, receive)
    assert (text, reference.__name__, number, infinity) == (given[0], "greedy_actions", 0.5, np.inf)
    assert vars(nested["k"][0]) == vars(committee)


@pytest.mark.parametrize(
    "give", [lambda env: env, lambda env: lambda: env], ids=["itself", "lambda"]
)
def test_the_copies_of_an_instance_share_nothing(give):
    own = toy_envs.Forbidding(source="method")  # Its mask comes from a closure.
    copies = envs.Gymnasium(give(own), 3)
    copies.restart(0)
    copies.use_action_masks()
    time_step = copies.restart(0)
    for _ in range(5):  # Each copy asserts that its own mask allows the action.
        time_step = copies.advance(time_step.observation.action_mask.argmax(axis=1)).time_step
    assert time_step.observation.observation.ravel().tolist() == [5, 5, 5]
    assert not hasattr(own, "count")


def test_an_instance_that_cannot_be_copied_is_refused():
    env = toy_envs.Counter()
    env.lock = threading.Lock()
    with pytest.raises(ConfigError, match=r"cannot be copied.*pass its class"):
        environments.as_bindings(env)
