"""On drawn tasks, every form of a policy plays as the trained one, and never what is forbidden."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from gymnasium import spaces

import pe_agents
from pe_agents.evaluation import trained
from tests import helpers

STATES = 16
NETWORKS = ["multi_head", "set", "pooling", "set", "attention", "lookup", "set", "individual"]
MASK_SOURCES = ["info", "observation", "method", None, "info"]
RULES = ["vote", "upper_bound", "average", "optimistic", "greedy"]
ENTRIES = [
    spaces.Box(-5, 5, [3]),
    spaces.Box(-np.inf, np.inf, [2], np.float64),
    spaces.Box(0, 300, [], np.int64),
    spaces.Box(0, 255, [6, 6, 2], np.uint8),
    spaces.Discrete(4, start=-3),
    spaces.MultiDiscrete([2, 3], start=[5, -1]),
    spaces.MultiBinary(3),
]


class Drawn(gymnasium.Env):
    """`task` draws its spaces, its kind of mask and of padding, and a config that suits them."""

    def __init__(self, task):
        rng = np.random.default_rng(task)
        network, self.source = NETWORKS[task % 8], MASK_SOURCES[task % 5]
        self.size, self.padding, others = int(rng.integers(3, 7)), None, 0
        self.bindings = [
            f"Experiment.network = @{network}_network",
            f"Rules.evaluation = @{rng.choice(RULES)}_actions",
            f"ensemble_dqn.num_heads = {rng.choice([1, 3])}",
            f"Experiment.standardize = {task % 3 != 2}",
            f"Gymnasium.kwargs = {{'task': {task}}}",
        ]
        if task % 4 == 1:
            self.bindings += ["Rules.evaluation = @Committee()", "ensemble_dqn.num_heads = 3"]
        keys = rng.choice(["action", "q_values", "a_1", "A", "name"], 3, replace=False)
        entries = {str(key): ENTRIES[rng.integers(len(ENTRIES))] for key in keys}
        rows = spaces.Box(-7, 2, [self.size, 2])
        if network == "set":
            self.padding, others = ["rows_mask", "rows_count", -7][task % 3], rng.integers(3)
            entries["rows"] = rows
            if self.padding != -7:
                counts = spaces.Box(0, 3, [self.size]), spaces.MultiBinary(self.size)
                entries[self.padding] = counts[self.padding == "rows_mask"]
            self.bindings += [
                "set_network.choose_from = 'rows'",
                f"set_network.blocks = ['{rng.choice(['pooling', 'attention'])}']",
                f"set_network.dueling = {rng.random() < 0.5}",
                f"set_network.frequencies = {rng.choice([0, 2])}",
                "set_network.units = 8",
            ]
        elif network not in ("multi_head", "lookup"):
            entries, self.padding = rows, -7
        elif network == "lookup":
            entries = spaces.Discrete(9, start=2)
        if self.padding == -7:
            self.bindings.append(f"{network}_network.padding_value = -7")
        self.action_space = spaces.Discrete(self.size + others, start=rng.integers(-2, 3))
        if self.source == "observation" and not isinstance(entries, dict):
            self.source = "info"
        if self.source == "observation":
            entries["legal"] = spaces.MultiBinary(int(self.action_space.n))
            self.bindings.append("Gymnasium.action_mask_key = 'legal'")
        if self.source == "method":
            self.action_masks = lambda: self.playable
        self.observation_space = spaces.Dict(entries) if isinstance(entries, dict) else entries

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng, actions = self.np_random, self.action_space.n
        self.observation_space.seed(int(rng.integers(2**30)))
        seen, sure = self.observation_space.sample(), rng.integers(self.size)
        exists, allowed = (rng.random(actions) < rng.choice([0, 0.5, 1]) for _ in range(2))
        exists[sure] = allowed[sure] = exists[self.size :] = True
        if self.padding == -7:
            (seen["rows"] if isinstance(seen, dict) else seen)[~exists[: self.size]] = -7
        elif self.padding:
            seen[self.padding] = np.maximum(seen[self.padding], 1) * exists[: self.size]
        self.playable = (exists | (self.padding is None)) & (allowed | (self.source is None))
        if self.source == "observation":
            seen["legal"] = np.int8(self.playable)
        return seen, {"action_mask": self.playable} if self.source == "info" else {}

    def step(self, action):
        assert self.playable[action - self.action_space.start] or not self.source
        seen, info = self.reset()
        return seen, float(self.np_random.normal()), True, False, info


gymnasium.register("Drawn-v0", Drawn)


def typed(inputs, dtypes):
    return {name: np.asarray(inputs[name], dtype) for name, dtype in dtypes.items()}


def play_onnx(path, inputs):
    session = onnxruntime.InferenceSession(path)
    inputs = inputs | {f"observation_{name}": x for name, x in inputs.items()}
    kinds = {x.name: x.type[7:-1].replace("float", "float32") for x in session.get_inputs()}
    return session.run(["action", "q_values"], typed(inputs, kinds))


def play_tflite(path, inputs):
    runner = tf.lite.Interpreter(str(path)).get_signature_runner()
    inputs = typed(inputs, {name: x["dtype"] for name, x in runner.get_input_details().items()})
    results = [runner(**{name: x[[i]] for name, x in inputs.items()}) for i in range(STATES)]
    return [np.concatenate([x[name] for x in results]) for name in ("action", "q_values")]


def play_saved_model(path, inputs):
    specs = tf.saved_model.load(str(path)).signatures["serving_default"].structured_input_signature
    dtypes = {name: x.dtype.as_numpy_dtype for name, x in specs[1].items()}
    outputs = helpers.serve(path, **typed(inputs, dtypes))
    return outputs["action"], outputs["q_values"]


@pytest.mark.parametrize(
    "task", [pytest.param(task, marks=[pytest.mark.slow] * (task > 1)) for task in range(12)]
)
def test_every_form_of_a_policy_plays_alike_and_obeys_masks(task, tmp_path):
    env, run = Drawn(task), tmp_path / "run"
    bindings = [x for x in helpers.TINY if "multi_head" not in x] + env.bindings
    bindings += ["Experiment.environment = 'Drawn-v0'", "Experiment.action_masks = True"]
    pe_agents.train("swarm/gym.gin", bindings, steps=16, seed=task, root_dir=run)
    with trained.loaded(run, ()) as agent:
        copies = agent.envs.for_evaluation(STATES)
        seen = tf.nest.map_structure(tf.constant, copies.restart(0).observation)
        action, q_values = (x.numpy() for x in agent.policy(copies).decide(seen))
        if agent.standardization:
            q_values = agent.standardization.in_users_units(q_values).numpy()

    states, playable = zip(
        *((env.reset(seed=i)[0], env.playable) for i in range(STATES)), strict=True
    )
    assert np.array(playable)[np.arange(STATES), action].all()
    batch = tf.nest.map_structure(lambda *x: np.stack(x), *states)
    masks = {"action_mask": playable} if env.source in ("info", "method") else {}
    inputs = (batch if isinstance(batch, dict) else {"observation": batch}) | masks
    for format in ("onnx", "tflite"):
        pe_agents.export(run, tmp_path / format, format=format)
    policy = pe_agents.load(run)
    forms = {
        "load": (policy(batch, **masks), policy.q_values(batch, **masks)),
        "SavedModel": play_saved_model(run / "policy", inputs),
        "ONNX": play_onnx(tmp_path / "onnx", inputs),
        "TFLite": play_tflite(tmp_path / "tflite", inputs),
    }
    for name, (its_action, its_values) in forms.items():
        np.testing.assert_allclose(its_values, q_values, atol=1e-4, err_msg=name)
        np.testing.assert_array_equal(its_action, action + env.action_space.start, err_msg=name)
