import pytest
import tensorflow as tf

from pe_agents.config.request import Request
from pe_agents.runs.folder import FORMAT_VERSION
from pe_agents.training import session, state


def test_a_new_item_keeps_its_default_and_a_forgotten_one_is_an_error(tmp_path):
    with session.prepared(Request.create("bandit/pe_individual.gin")) as trainer:
        algorithm, named = trainer.algorithm, dict(trainer.algorithm.state())
        named["env_steps"].assign(5)
        state.write(trainer, tmp_path / "model")
        named["env_steps"].assign(9)

        new = tf.Variable(7.0)
        algorithm.state = lambda: named | {"new": new}
        state.read(trainer, tmp_path / "model", FORMAT_VERSION)
        assert (named["env_steps"], new) == (5, 7)

        algorithm.state = lambda: {"env_steps": named["env_steps"]}
        with pytest.raises(AssertionError, match="algorithm"):
            state.read(trainer, tmp_path / "model", FORMAT_VERSION)
