import numpy as np
import pytest
import tensorflow as tf

import pe_agents
from pe_agents.scheduling import baselines, schedule
from pe_agents.scheduling import shop as shops
from pe_agents.scheduling.environment import JobShop
from pe_agents.scheduling.instance import Instance
from pe_agents.scheduling.learned import _as_shop
from pe_agents.scheduling.observation import observe


def shop_of(jobs):
    return tf.nest.map_structure(tf.constant, _as_shop(Instance(jobs), copies=1))


def jobs_of(shop, copy):
    steps = list(zip(shop.machine[copy].numpy(), shop.duration[copy].numpy(), strict=True))
    ranges = zip(shop.next_operation[copy].numpy(), shop.end_operation[copy].numpy(), strict=True)
    return [steps[first:end] for first, end in ranges if end > first]


def test_games_are_like_taillards_in_each_size_and_look_as_a_users_instance_does():
    env = JobShop(12, sizes=[(3, 4), (5, 2)], slots=3)
    seen, shop, sizes = env.restart(0).observation, env.state.shop, set()
    for copy in range(12):
        jobs = jobs_of(shop, copy)
        sizes.add((len(jobs), len(jobs[0])))
        assert all(sorted(m for m, _ in job) == list(range(len(job))) for job in jobs)
        assert all(x in range(1, 100) for job in jobs for _, x in job)
        front = shops.front_of(own := shop_of(jobs))
        for name, x in observe(own, front, shops.candidates(front, 3), shows_bounds=True).items():
            np.testing.assert_allclose(x[0], seen[name][copy], atol=1e-4)
    assert sizes == {(3, 4), (5, 2)}


def test_a_machine_may_wait_for_a_job_that_arrives_before_another_would_end():
    jobs = [[(0, 2), (1, 1)], [(2, 9), (1, 1)], [(1, 5)]]
    shop = shop_of(jobs)
    for job in (0, 1):
        shop = shops.dispatch(shop, shops.front_of(shop), tf.constant([job], tf.int64))
    assert shops.candidates(shops.front_of(shop), 3).numpy().tolist() == [[0, 2, 3]]


def test_a_rule_plays_the_environment_as_it_schedules_and_rewards_add_up():
    env = JobShop(1, sizes=[(6, 5)], slots=6)
    env.advance = tf.function(env.advance, autograph=False)
    for seed, rule in enumerate(["most_work_remaining", "flow_due_date_over_work_remaining"] * 2):
        time_step, total = env.restart(seed), 0
        jobs, bound = jobs_of(env.state.shop, 0), float(env.state.first_bound[0])
        while True:
            seen = {name: x[0].numpy() for name, x in time_step.observation.items()}
            outcome, time_step, scores = env.advance(tf.constant([getattr(baselines, rule)(seen)]))
            total += float(outcome.reward[0])
            if outcome.is_last():
                break
        assert float(scores["makespan"][0]) == schedule(jobs, rule).makespan
        assert total == pytest.approx(1 - float(scores["makespan"][0]) / bound, abs=1e-5)


@pytest.mark.slow
def test_a_users_own_run_learns_and_schedules(tmp_path):
    bindings = {"JobShop.sizes": [(6, 4), (4, 6)], "Schedule.update_every_steps": 2_048}
    bindings |= {"Schedule.batch_size": 256, "Evaluation.episodes": 64}
    pe_agents.train("sets/job_shop.gin", bindings, steps=81_920, root_dir=tmp_path)
    returns = {name: x["return"].mean() for name, x in pe_agents.evaluate(tmp_path).items()}
    assert len(returns) == 4 and max(returns, key=returns.get) == "agent"
    assert schedule([[(0, 1), (1, 2)], [(1, 1)]], tmp_path).makespan == 3
