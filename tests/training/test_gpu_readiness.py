"""What can be known of a run on a GPU without one."""

import collections
import contextlib
import functools
import importlib.metadata
import re
import sys

import pytest
import tensorflow as tf
from tensorflow.python.eager.context import Context
from tensorflow.python.framework import kernels

import pe_agents
from pe_agents import ab_tests, packing
from pe_agents.config.gin_text import SHIPPED, bound_values
from pe_agents.config.request import Request
from pe_agents.runtime import devices, programs, xla
from pe_agents.training import session
from tests import helpers

BRANCHES = {"If", "StatelessIf", "While", "StatelessWhile", "Case", "StatelessCase"}
SMALL = ["Experiment.num_envs = 2", "Evaluation.episodes = 1"]
ATARI = [*helpers.SMALL_ATARI, helpers.RING, "Experiment.replay_capacity = 100"]
# Their environments need a package that the tests lack, or have no set.
STAND_INS = dict.fromkeys(
    ["sets/highway.gin", "sets/gym.gin", "sets/swarm.gin", "sets/ppo.gin"],
    "tests.toy_envs:PickLargest-v0",
)


def whole_configs():
    """One of those that differ only in numbers."""
    found = {}
    for path in sorted(SHIPPED.glob("*/*.gin")):
        name = str(path.relative_to(SHIPPED))
        if not name.startswith("sweeps/") and "Experiment.network" in (
            bound := bound_values([name])
        ):
            parts = sorted(f"{key}={x}" for key, x in bound.items() if "@" in repr(x))
            if "Experiment.optimizer" in bound:
                found.setdefault(tuple(parts), [name])
    return [*found.values(), ["swarm/gym.gin", "agents/prioritized.gin"]]


@pytest.fixture
def traces(monkeypatch):
    """Each program that is traced, with whether XLA compiles it."""
    seen, trace = [], programs.Program._own.func

    def recording(program):
        seen.append((program._jit_compile, (found := trace(program)).function))
        return found

    monkeypatch.setattr(programs.Program._own, "func", recording)
    return seen


def nodes(function):
    graph = function.graph.as_graph_def()
    # TensorFlow Probability's samplers carry a twin, which only a CPU without XLA is given.
    inner = (f for f in graph.library.function if f.attr["api_preferred_device"].s != b"CPU")
    return [*graph.node, *(node for function in inner for node in function.node_def)]


@functools.cache
def kernels_of(op):
    tf.function(lambda: tf.constant(1) + 1, jit_compile=True)()  # Registers XLA's.
    return kernels.get_registered_kernels_for_op(op).kernel


def has_kernel(node, kinds):
    def allows(constraint):
        attribute = node.attr[constraint.name]
        dtypes = [attribute.type] if attribute.type else attribute.list.type
        return set(dtypes) <= set(constraint.allowed_values.list.type)

    return any(
        kernel.device_type in kinds and all(map(allows, kernel.constraint))
        for kernel in kernels_of(node.op)
    )


def without_kernel(function, is_compiled):
    kinds = {"XLA_GPU_JIT"} if is_compiled else {"GPU", "DEFAULT"}
    inputs = {"Placeholder", "Assert"}  # Arguments, and checks that run on the host or not at all.
    return {
        (node.op, *(tf.as_dtype(x.type).name for x in node.attr.values() if x.type))
        for node in nodes(function)
        if node.op not in inputs and not has_kernel(node, kinds)
    }


def test_the_check_finds_an_op_that_lacks_a_kernel():
    pick = tf.function(tf.argmax).get_concrete_function(tf.TensorSpec([3], tf.int32))
    assert [op for op, *_ in without_kernel(pick, is_compiled=False)] == ["ArgMax"]
    assert not without_kernel(pick, is_compiled=True)


@pytest.mark.slow
@pytest.mark.parametrize("files", whole_configs(), ids="+".join)
def test_every_op_of_a_shipped_config_has_a_gpu_kernel(files, traces, monkeypatch):
    monkeypatch.setattr(xla, "branches_wait", lambda: True)
    is_atari = "atari" in files[0]
    small = SMALL[1:] if "job_shop" in files[0] else SMALL  # Its copies play in groups.
    bindings = [*small, "Experiment.jit_compile = True"]
    bindings += [*ATARI, f"Experiment.mixed_precision = {'cpu' not in files[0]}"] * is_atari
    with session.prepared(Request.create(files, bindings, env=STAND_INS.get(files[0]))) as trainer:
        exported = trainer.agent.policy(trainer.env).signatures(0).values()
        if is_atari:  # Prefetching overlaps the update only if the host need not wait.
            assert not BRANCHES & {node.op for _, function in traces for node in nodes(function)}
    assert len(traces) >= 3
    for is_compiled, function in [*traces, *((False, signature) for signature in exported)]:
        assert without_kernel(function, is_compiled) == set()


@pytest.mark.parametrize("gin_file", ["swarm/atari_cpu.gin", "swarm/deep_sea.gin"])
def test_xla_can_be_turned_off_everywhere(gin_file, traces, tmp_path):
    bindings = [*ATARI * ("atari" in gin_file), "Experiment.jit_compile = False"]
    assert pe_agents.train(gin_file, bindings, steps=48, root_dir=tmp_path)["updates"]
    assert len(traces) >= 3
    for is_compiled, function in traces:
        assert not is_compiled
        assert not any(node.attr["_XlaMustCompile"].b for node in nodes(function))


@pytest.mark.parametrize(
    ("gin_file", "bindings", "device"),
    [
        ("bandit/pe_individual.gin", [], "CPU:0"),
        ("swarm/gym.gin", helpers.TINY, "CPU:0"),
        ("swarm/atari_cpu.gin", ATARI, "GPU:0"),
    ],
)
def test_only_large_batches_go_to_a_gpu_unasked(gin_file, bindings, device, monkeypatch):
    monkeypatch.setattr(devices, "present", lambda: ["CPU:0", "GPU:0"])
    monkeypatch.setattr(tf, "device", lambda _: contextlib.nullcontext())
    with session.prepared(Request.create(gin_file, bindings)) as trainer:
        assert trainer.agent.hardware.device == device
        assert ("a GPU is unlikely to be faster" in trainer.agent.hardware.notice) == (
            device == "CPU:0"
        )


def test_no_score_or_allocation_is_computed_in_tf32(monkeypatch):
    seen = collections.Counter()

    def call(*arguments, original=Context.call_function):
        seen[tf.config.experimental.tensor_float_32_execution_enabled()] += 1
        return original(*arguments)

    uses = [
        lambda: pe_agents.evaluate("pe_individual", "Evaluation.yardsticks = None", episodes=2),
        lambda: ab_tests.allocate([100, 100], [5, 9], remaining=1000, batch=100),
        lambda: packing.pack([42, 69, 67, 57], 150),
    ]
    for use in uses[1:]:
        use()  # Loading a model computes nothing.
    monkeypatch.setattr(Context, "call_function", call)
    for use in uses:
        seen.clear()
        use()
        assert set(seen) == {False}
    assert tf.config.experimental.tensor_float_32_execution_enabled()


class Driver:
    """Stands in for libcuda."""

    def __init__(self, status=0, version=12_040):
        self.cuInit = lambda _: status
        self.cuDriverGetVersion = lambda out: setattr(out.contents, "value", version)
        self.cuGetErrorName = lambda _, out: setattr(out.contents, "value", b"CUDA_ERROR_NO_DEVICE")


@pytest.mark.parametrize(
    ("driver", "has_libraries", "visible", "reason"),
    [
        (None, False, "0", "no GPU found"),
        (None, True, "0", "no NVIDIA driver"),
        (Driver(), True, "", "CUDA_VISIBLE_DEVICES hides every GPU"),
        (Driver(status=100), True, "0", "answers CUDA_ERROR_NO_DEVICE"),
        (Driver(version=11_040), True, "0", "is for CUDA 11, and TensorFlow needs 12"),
        (Driver(), False, "0", "pe-agents[gpu]"),
    ],
)
def test_a_run_says_why_it_has_no_gpu(driver, has_libraries, visible, reason, monkeypatch):
    monkeypatch.setattr(devices, "present", lambda: ["CPU:0"])
    monkeypatch.setattr(devices, "_driver", lambda: driver)
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [name] * has_libraries)
    monkeypatch.setenv(devices.VISIBLE_GPUS, visible)
    assert reason in devices.describe("CPU:0")


CRASH = "import os; os.write(2, b'F CUDA_ERROR_INVALID_PTX at'); os.kill(os.getpid(), 9)"


@pytest.mark.parametrize(
    ("capability", "trial", "cause"),
    [
        ((8, 9), "raise SystemExit(1)", None),
        ((9, 0), "", None),
        ((12, 0), CRASH, "INVALID_PTX"),
        pytest.param((12, 0), None, "Could not satisfy device", marks=pytest.mark.slow),
    ],
)
def test_a_card_newer_than_the_wheel_is_tried_first(capability, trial, cause, monkeypatch):
    """The last case runs the real trial, on a GPU that is not there."""
    visible = [card := tf.config.PhysicalDevice("/physical_device:GPU:99", "GPU")]
    names = [tf.config.LogicalDevice(f"/device:{x}:0", x) for x in ("CPU", "GPU")]
    details = {"compute_capability": capability, "device_name": "RTX 5090"}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [card])
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda: names[: 1 + len(visible)])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: visible)
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda cards, _: cards or visible.clear())
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *_: None)
    monkeypatch.setattr(devices, "_fault", functools.cache(devices._fault.__wrapped__))
    monkeypatch.setattr(devices, "_TRIAL", devices._TRIAL if trial is None else trial)
    assert devices.present() == ["CPU:0", *["GPU:0"] * (cause is None)]
    devices.prepare_gpus()
    assert visible == [card] * (cause is None)
    if cause:
        assert re.search(f"cannot compute on the RTX 5090: .*{cause}", devices.describe("CPU:0"))
        with pytest.raises(pe_agents.ConfigError, match=cause):
            devices.find("GPU")


def test_the_trial_passes_on_a_device_that_works(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["-c", "CPU:0"])
    monkeypatch.setattr(tf.config, "set_soft_device_placement", lambda _: None)
    exec(devices._TRIAL, found := {})
    assert found["ones"].numpy().tolist() == [1, 1]
