"""What a strong ensemble may add: each checked by hand, and all together under the cover."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import PolicyStep, TimeStep, Transition, time_step_spec

import networks
import pe_agents
from networks import keras
from pe_agents.agents import EnsembleAgent, Exploration, QNetwork, SampledBackup
from pe_agents.agents.augmentation import Augmentation
from pe_agents.agents.optimization import TabularSGD, fused_step
from pe_agents.config.request import Request
from pe_agents.rules import greedy_actions
from pe_agents.runtime import seeds, xla
from pe_agents.training import session
from tests import helpers

STATES, TWO_ACTIONS = BoundedTensorSpec([], tf.int64, 0, 1), BoundedTensorSpec([], tf.int64, 0, 1)


def table(spec, num_actions, num_heads):
    return networks.lookup_network(spec, num_actions, num_heads, units=[])


def filled(model, rows):
    model.set_weights([np.reshape(rows, [2, -1])])
    return model


def step(before, after, action=(0,), heads=2):
    """Pays 1, and goes on."""
    ones, mid = tf.ones(len(action)), tf.ones(len(action), tf.int32)
    policy_step = PolicyStep(tf.constant(action, tf.int64), (), tf.ones([len(action), heads], bool))
    first, second = (TimeStep(mid, ones, ones, tf.constant(x)) for x in (before, after))
    return Transition(first, policy_step, second)


ZERO_TO_ONE = step(np.int64([0]), np.int64([1]))


@pytest.mark.parametrize(("average_heads", "errors"), [(False, [3, 5]), (True, [2, 3.5])])
def test_a_target_from_the_heads_mean(average_heads, errors):
    # The heads pick actions 0 and 1, which they value at 4 and 8, and on average at 2 and 5.
    model = filled(
        QNetwork(STATES, TWO_ACTIONS, table, 2).model, [[[0, 0], [0, 0]], [[4, 2], [0, 8]]]
    )
    backup = SampledBackup(gamma=0.5, average_heads=average_heads)
    assert backup(ZERO_TO_ONE, model, model, greedy_actions).td_errors.numpy().tolist() == [errors]


def test_quantile_heads_back_up_the_action_with_the_best_mean():
    # At state 1, action 0 has quantiles (-1, 2), and action 1 (-9, 6). Targets are 0.5 and 2.
    factory = functools.partial(networks.quantile_network, network=table, quantiles=2)
    model = filled(
        QNetwork(STATES, TWO_ACTIONS, factory, 1).model, [[[0, 7], [3, 7]], [[-1, -9], [2, 6]]]
    )
    assert model(np.int64([1])).numpy().tolist() == [[[0.5, -1.5]]]
    losses = SampledBackup(gamma=0.5)(ZERO_TO_ONE, model, model, greedy_actions)
    assert losses.per_head.numpy().tolist() == [[0.515625]]  # As in test_losses.py.
    assert losses.td_errors.numpy().tolist() == [[-0.25]]


def agent_with(optimizer, **options):
    specs = (time_step_spec(STATES), TWO_ACTIONS)
    backup = SampledBackup(0, td_loss=tf.math.squared_difference, sum_over_batch=True)
    q_network = QNetwork(STATES, TWO_ACTIONS, table, 2)
    filled(q_network.model, np.zeros([2, 2, 2]))
    return EnsembleAgent(*specs, q_network, optimizer, backup=backup, **options)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_soft_update_moves_the_target_part_of_the_way_in_each_period(on_gpu, monkeypatch):
    monkeypatch.setattr(xla, "branches_wait", lambda: on_gpu)
    agent = agent_with(keras.optimizers.SGD(0.5), target_update_period=2, target_update_tau=0.25)
    targets = []
    for _ in range(4):
        agent.train(ZERO_TO_ONE)
        targets.append(agent.target_network.get_weights()[0][0, 0])
    assert targets == [0, 0.25, 0.25, 0.4375]


def test_the_target_network_may_be_the_one_that_plays():
    options = {"target_update_period": 1, "target_update_tau": 0.25, "acts_with_target": True}
    agent = agent_with(keras.optimizers.SGD(0.5), exploration=Exploration(0, 0), **options)
    agent.train(ZERO_TO_ONE)
    assert [x.get_weights()[0][0, 0] for x in (agent.q_network, agent.target_network)] == [1, 0.25]
    filled(agent.target_network.model, [[[0, 1]] * 2] * 2)
    for policy in agent.policy, agent.collect_policy:
        assert policy.action(ZERO_TO_ONE.time_step, policy.get_initial_state(1)).action == [1]


@pytest.mark.parametrize(("every", "lag", "share"), [(2, 8, 0.25), (4, 10, 0.4), (4, 1, 1)])
def test_a_moving_average_lags_by_the_target_period_and_is_the_runs_network(every, lag, share):
    bindings = [*helpers.TINY, "ensemble_dqn.moving_average = True", "SGD.learning_rate = 0"]
    bindings += [f"Schedule.update_every_steps = {every}", f"Schedule.target_period_steps = {lag}"]
    with session.prepared(Request.create(helpers.TINY_FILES, bindings)) as run:
        online, played = run.algorithm.agent.q_network.model, run.algorithm.network
        for network, value in (online, 1), (played, 0):
            network.set_weights([np.full_like(x, value) for x in network.get_weights()])
        run.algorithm.agent.train(step(*np.zeros([2, 1, 4], np.float32), heads=1))
    assert played.get_weights()[0] == pytest.approx(share)


def test_a_table_entry_moves_once_however_often_a_batch_holds_it():
    agent = agent_with(TabularSGD(0.25), target_update_period=1, target_update_tau=None)
    assert agent.target_network is agent.q_network
    agent.train(step(np.int64([0, 0, 0, 0]), np.int64([1, 1, 1, 1]), action=(0, 0, 0, 1)))
    assert agent.q_network.get_weights()[0].tolist() == [[0.5] * 4, [0] * 4]


def test_a_tables_update_passes_over_no_whole_table():
    with session.prepared(Request.create("explore/deep_sea.gin", env="DeepSea-30")) as trainer:
        update = tf.function(trainer.algorithm.update, jit_compile=True, autograph=False)
        program = update.experimental_get_compiler_ir()("hlo")
    made = {
        line.split("} ")[1].split("(")[0]
        for line in program.splitlines()
        if "= f32[901,40]{" in line
    }
    assert "scatter" in made
    assert made <= {"parameter", "copy", "get-tuple-element", "reshape", "scatter"}


@pytest.mark.parametrize(("batch_size", "reached"), [(0, 1), (1, 5)])
def test_an_episode_replayed_backwards_carries_its_end_to_its_start(batch_size, reached):
    bindings = [f"ensemble_dqn.backward_batch_size = {batch_size}", "Schedule.batch_size = 1"]
    bindings += ["ensemble_dqn.prior_scale = 0", "ensemble_dqn.num_heads = 1"]
    with session.prepared(Request.create("explore/deep_sea.gin", bindings, env="DeepSea-5")) as run:
        # Only actions that were taken look good, and then the end is a disappointment.
        (weights,) = run.algorithm.network.weights
        run.driver.restart(0)
        weights.assign(np.tile([100.0, -100], [26, 1]))
        run.driver.advance(np.array([0, 0, 0, 0, 1]))
        values = weights.numpy()[:, 0]
    assert np.count_nonzero(values != 100) == reached
    assert (values[0] < 1) == bool(batch_size)


@pytest.mark.parametrize("channels", [(4,), (3,), ()])
def test_images_are_shifted_with_their_edges_repeated(channels):
    image = np.random.default_rng(0).integers(256, size=[40, 40, *channels], dtype=np.uint8)
    padded = np.pad(image, [(1, 1), (1, 1), *[(0, 0)] * len(channels)], "edge")
    crops = {padded[y : y + 40, x : x + 40].tobytes() for y in range(3) for x in range(3)}
    batch = step(*[np.stack([image] * 100)] * 2, action=[0] * 100)
    before, _, after = Augmentation(shift=1, intensity=0)(batch, seeds.generator(0))
    assert {x.tobytes() for x in before.observation.numpy()} == crops
    assert not np.array_equal(before.observation, after.observation)


@pytest.mark.parametrize("pairs", [1, 2])
def test_brightness_varies_by_the_image_and_does_not_wrap_around(pairs):
    images = np.tile(np.uint8([100, 250]), [500, 8, 8, pairs])
    batch = step(images, images, action=[0] * 500)
    seen = Augmentation(shift=0)(batch, seeds.generator(0)).time_step.observation.numpy()
    assert (seen == np.tile(seen[:, :1, :1, :2], pairs)).all()
    assert (seen[..., 0].min(), seen[..., 0].max(), seen[..., 1].min()) == (90, 110, 225)
    assert seen[..., 0].std() == pytest.approx(4.8, abs=0.4)


@pytest.mark.usefixtures("shared_programs")
def test_all_of_them_train_under_the_cover_resume_and_export_the_same_outputs(tmp_path):
    bindings = [
        *helpers.SMALL_ATARI,
        "Experiment.replay_capacity = 100",
        "multi_head_network.quantiles = 3",
        "SampledBackup.average_heads = True",
        "multi_head_network.layer_norm = True",
        "ensemble_dqn.augmentation = @Augmentation",
        "ensemble_dqn.moving_average = True",
        "ensemble_dqn.prior_scale = 1",
        "ensemble_dqn.backward_batch_size = 4",
        "ensemble_dqn.annealing = @Annealing",
        "ensemble_dqn.resets = 1",
    ]
    for steps in (64, 72):
        pe_agents.train("swarm/atari_cpu.gin", bindings, steps=steps, root_dir=tmp_path)
    assert float(helpers.rows(tmp_path)[-1]["cover_size"]) >= 1
    assert any(
        "augmentation_rng" in x for x in helpers.tensors(tmp_path / "checkpoints/000002/model")
    )
    outputs = helpers.serve(tmp_path / "policy", observation=np.zeros([2, 84, 84, 4], np.uint8))
    assert {name: x.shape for name, x in outputs.items()} == {"action": (2,), "q_values": (2, 5, 6)}


@pytest.mark.usefixtures("shared_programs")
@pytest.mark.parametrize(
    "exploration", [[], ["Exploration.max_repeats = 5", "Exploration.final_epsilon = 0.5"]]
)
def test_a_committee_run_resumes_exactly(exploration, tmp_path):
    files = ["explore/deep_sea.gin", "agents/chamberlin_courant.gin"]
    for name, stops in (("whole", [200]), ("broken", [93, 200])):
        for steps in stops:
            bindings = ["Experiment.stop_when_solved = False", "Experiment.replay_capacity = 200"]
            bindings += ["Experiment.planned_steps = 200"]
            pe_agents.train(files, bindings + exploration, steps=steps, root_dir=tmp_path / name)
    assert helpers.weights(tmp_path / "whole") == helpers.weights(tmp_path / "broken")


@pytest.mark.parametrize(
    ("binding", "cause"),
    [
        ("ensemble_dqn.augmentation = @Augmentation", "needs an image of bytes"),
        pytest.param(
            ["ensemble_dqn.backward_batch_size = 4", "Experiment.replay = @ReverbReplay"],
            "needs Experiment.replay=@RingReplay",
            marks=helpers.needs_reverb,
        ),
        (
            ["ensemble_dqn.moving_average = True", "ensemble_dqn.target_update_tau = 0.5"],
            "needs ensemble_dqn.moving_average=False",
        ),
        ("Rules.acting = @Committee", "with parentheses"),
    ],
)
def test_what_cannot_work_is_refused(binding, cause):
    with pytest.raises(pe_agents.ConfigError, match=cause):
        pe_agents.dry_run("swarm/gym.gin", binding)


@pytest.mark.parametrize(
    ("shift", "intensity", "brightest", "cause"),
    [(10, 0, 255, "less than the image's 10 pixels"), (1, 0.05, 1, "rounded away")],
)
def test_an_augmentation_must_suit_its_image(shift, intensity, brightest, cause):
    grid = BoundedTensorSpec([10, 12, 4], tf.uint8, 0, brightest)
    Augmentation(shift=9, intensity=0).require_images(grid)
    with pytest.raises(pe_agents.ConfigError, match=cause):
        Augmentation(shift, intensity).require_images(grid)


def test_rainbow_has_quantiles_and_the_configs_discount():
    bindings = ["SampledBackup.gamma = 0.9", "Experiment.jit_compile = False"]
    with session.prepared(Request.create(["swarm/gym.gin", "agents/rainbow.gin"], bindings)) as run:
        outputs = run.algorithm.network.named_outputs(np.zeros([7, 4], np.float32))
        assert (run.replay.layout.gamma, run.replay.layout.n_step) == (0.9, 3)
    assert outputs["quantiles"].shape == (7, 1, 32, 2)


def test_a_weight_that_only_a_named_output_uses_is_learned_and_its_metric_logged():
    def with_a_bonus(spec, num_actions, num_heads):
        values = table(spec, num_actions, num_heads)
        bonus = keras.layers.Embedding(2, 1, "ones")(values.input)
        return keras.Model(values.input, {"q_values": values.output, "bonus": bonus})

    class Shrinking(SampledBackup):
        def __call__(self, transition, online, *others):
            losses = super().__call__(transition, online, *others)
            bonus = online.named_outputs(transition.time_step.observation)["bonus"]
            return losses._replace(per_head=losses.per_head + bonus, metrics={"bonus": bonus[0, 0]})

    q_network = QNetwork(STATES, TWO_ACTIONS, with_a_bonus, 2)
    specs, optimizer = (time_step_spec(STATES), TWO_ACTIONS), keras.optimizers.SGD(0.125)
    agent = EnsembleAgent(*specs, q_network, optimizer, target_update_period=1, backup=Shrinking())
    assert [agent.train(ZERO_TO_ONE).extra["bonus"] for _ in range(2)] == [1, 0.75]


def test_the_gradients_norm_with_a_row_looked_up_twice_and_an_unused_weight():
    table, gain = tf.Variable(tf.ones([5, 2])), tf.Variable(1.0)
    step_down = fused_step(keras.optimizers.SGD(), [table, gain, tf.Variable(0.0, name="unused")])
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.gather(table, [3, 0, 3])) + 3 * gain
    assert float(step_down(loss, tape)) == pytest.approx(np.sqrt(2 * 2**2 + 2 * 1**2 + 3**2))
