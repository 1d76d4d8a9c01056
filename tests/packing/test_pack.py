import warnings

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import pe_agents
from pe_agents.evaluation import trained
from pe_agents.packing import UnfamiliarSizes, pack
from pe_agents.packing.heuristics import HEURISTICS
from pe_agents.packing.sizes import distribution

OR_SIZES = np.random.default_rng(0).integers(20, 101, 600)


@pytest.mark.parametrize(
    ("policy", "sizes", "bins"),
    [
        ("first_fit", [5, 7, 2, 3], [0, 1, 0, 0]),
        ("best_fit", [5, 7, 2, 3], [0, 1, 1, 0]),
        # Two bins have room 4, so the 1 goes to one of them, and not to the fullest.
        ("sum_of_squares", [6, 6, 8, 1], [0, 1, 2, 0]),
        # No size so far fits a room of 1 or 2, so 3 and 5 open bins. The last four go by best fit.
        ("weighted_sum_of_squares", [6, 3, 5, 5, 5, 4, 2], [0, 1, 2, 2, 1, 0, 1]),
        ("best_fit", [], []),
        (None, [], []),
    ],
)
def test_heuristics_by_hand(policy, sizes, bins):
    assert pack(sizes, 10, policy) == bins


@pytest.mark.parametrize("policy", [*HEURISTICS, "bin_packing", None])
def test_no_bin_overflows_and_no_later_item_is_seen(policy):
    rng = np.random.default_rng(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnfamiliarSizes)
        for sizes in (rng.integers(1, 151, 80), rng.uniform(0.1, 150, 80), np.full(9, 150)):
            bins = pack(sizes, 150, policy)
            assert np.bincount(bins, sizes).max() <= 150
            assert list(dict.fromkeys(bins)) == list(range(max(bins) + 1))
            half = len(sizes) // 2
            other = [*sizes[:half], *rng.integers(1, 151, len(sizes) - half)]
            assert pack(other, 150, policy)[:half] == bins[:half]


def test_decimals_fill_a_bin_exactly():
    assert pack([0.1, 0.2], 0.3, "best_fit") == [0, 0]


def test_the_zoos_packer_beats_best_fit_in_any_unit_and_without_a_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnfamiliarSizes)
        bins = pack(OR_SIZES, 150)
        assert pack(OR_SIZES / 100, 1.5, "bin_packing") == bins
    assert max(bins) < 0.98 * max(pack(OR_SIZES, 150, "best_fit"))


def test_with_no_policy_named_unfamiliar_sizes_go_to_the_best_rule():
    rng = np.random.default_rng(0)
    small, weibull = rng.integers(1, 21, 500), distribution("weibull", 100).draw(rng, 2000)
    fine = rng.uniform(0, 100, 500)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnfamiliarSizes)
        assert max(pack(small, 100)) <= max(pack(small, 100, "best_fit"))
        assert max(pack(weibull / 100, 1)) < 0.98 * max(pack(weibull, 100, "best_fit"))
        assert max(pack(fine, 100)) <= 1.01 * max(pack(fine, 100, "best_fit"))


@pytest.mark.parametrize("sizes", [[5, 8, 140], [20, 100] * 50])
def test_a_named_policy_warns_of_unfamiliar_sizes(sizes):
    with pytest.warns(UnfamiliarSizes, match="13% to 67% of the capacity"):
        pack(sizes, 150, "bin_packing")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([20, 151], 150), "item 1 of 151 is above the capacity"),
        (([20, float("nan")], 150), "item 1 must be a positive number"),
        ((["20"], 150), "item 0 must be"),
        (({101: 30, 102: 40}, 150), "in order of arrival, not this dict"),
        (({30, 40}, 150), "not this set"),
        ((pd.DataFrame({101: [30], 102: [40]}), 150), "not this DataFrame"),
        ((30, 150), "not this int"),
        (([20], 0), "the capacity must be"),
        (([20], 150, "pong"), "not a finished run on BinPacking"),
        (([20], 150, "binpacking"), "did you mean bin_packing"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(pe_agents.ConfigError, match=message):
        pack(*arguments)


def test_a_run_on_past_sizes_packs_as_it_played_in_training(tmp_path):
    bindings = ["PAST = [3, 4, 7, 11]", "BinPacking.sizes = %PAST", "BinPacking.capacity = 20"]
    bindings += ["BinPacking.num_items = 30", "Evaluation.episodes = 2"]
    pe_agents.train("sets/bin_packing.gin", bindings, steps=1024, root_dir=tmp_path)
    with trained.loaded(tmp_path, []) as agent:
        env, sizes, opens = agent.env, [], []
        time_step, decide = env.restart(0), tf.function(agent.policy(env).decide)
        for _ in range(30):
            action, _ = decide(time_step.observation)
            sizes.append(env.state.item.numpy())
            opens.append(action.numpy() == 0)
            time_step = env.advance(action).time_step
    assert 0 < np.mean(opens) < 1
    for game in range(5):
        bins = pack(np.transpose(sizes)[game].tolist(), 20, tmp_path)
        np.testing.assert_array_equal(np.maximum.accumulate(bins) + 1, np.cumsum(opens, 0)[:, game])
    with pytest.warns(UnfamiliarSizes, match="15% to 55%"):
        pack([19] * 5, 20, tmp_path)
