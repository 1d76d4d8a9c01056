import matplotlib.image
import pandas as pd
import pytest

import pe_agents
from pe_agents import ConfigError
from pe_agents.analysis import tables
from pe_agents.runs.folder import RunFolder
from tests import helpers


def write_run(root, name, env, seed, curve, finished=True, returns=(), **settings):
    folder = RunFolder(root / "runs" / str(len(list(root.glob("runs/*")))))
    folder.path.mkdir(parents=True)
    summary = {"name": name, "environment": env, "seed": seed, "finished": finished}
    summary |= dict.fromkeys(["steps", "env_steps"], curve[-1][0])
    folder.write_summary(summary | {"environment_settings": settings})
    folder.metrics.write_text("env_steps,eval_return\n" + "".join(f"{s},{v}\n" for s, v in curve))
    folder.episodes.write_text("env_steps,return\n" + "".join(f"1,{r}\n" for r in returns))
    return folder


def report(root, **options):
    return pe_agents.report(root / "runs", root / "report", **options)


def table(root, name):
    return pd.read_csv(root / "report" / f"{name}.csv", keep_default_na=False, na_values=[""])


def test_atari_scores_by_hand(tmp_path):
    # Random play scores -20.7 at Pong, and a human 14.6.
    for seed, final in enumerate([14.6, -3.05]):
        curve = [(0, -21), (50, ""), (100, final)]
        write_run(tmp_path, "Swarm", "ALE/Pong-v5", seed, curve, returns=[seed] * 100 + [-9])
        write_run(tmp_path, "Double", "ALE/Pong-v5", seed, [(0, -21), (100, -20.7)])
    assert report(tmp_path) == ["Few seeds: with 2, bootstrap intervals come out too narrow."]
    scores = table(tmp_path, "scores").set_index(["agent", "measure"])["value"]
    expected = {"final": 5.775, "human_normalised": 0.75, "best_100_episodes": 0.5}
    assert scores["Swarm"].to_dict() == pytest.approx(expected)
    assert table(tmp_path, "aggregates")["value"].tolist() == pytest.approx([0, 0.75])
    assert table(tmp_path, "improvement")["value"].tolist() == [0, 1]
    assert "| Swarm | 0.75 (0.50, 1.00) |" in (tmp_path / "report/report.md").read_text()
    assert r"Swarm & 0.75 (0.50, 1.00) \\" in (tmp_path / "report/tables.tex").read_text()
    for name in ("curves", "aggregates", "improvement"):
        drawn = [pixels > 100 for pixels in helpers.colours(tmp_path / f"report/{name}.png")]
        assert drawn == [name != "improvement", True, False]  # Double, Swarm, and no third.


def test_other_environments_are_pooled_between_their_extremes(tmp_path):
    write_run(tmp_path, "a", "Small-v0", 0, [(0, 0), (5, 2), (10, 1)])
    write_run(tmp_path, "a", "Large-v0", 0, [(0, -500), (10, -100)])
    assert report(tmp_path) == []
    assert table(tmp_path, "aggregates")["value"].tolist() == [(0.5 + 1) / 2]


def test_a_single_run_replaces_an_earlier_report(tmp_path):
    first = write_run(tmp_path, "NA", "Env-v0", 0, [(0, 1), (10, 7)])
    write_run(tmp_path, "other", "Env-v0", 0, [(0, 1), (10, 3)])
    report(tmp_path)
    assert pe_agents.report(first.path, tmp_path / "report") == []
    assert "| NA | 7.00 |" in (tmp_path / "report/report.md").read_text()
    assert not (tmp_path / "report/improvement.png").exists()


def test_a_searchs_winner_does_not_lack_the_trials_seeds(tmp_path):
    for agent, seeds in {"trial0": [100, 101], "trial1": [100], "winner0": range(5)}.items():
        for seed in seeds:
            write_run(tmp_path, agent, "Env-v0", seed, [(0, 0), (10, seed)])
    assert report(tmp_path) == [
        "Missing seeds: trial1 on Env-v0 lacks 101.",
        "Few seeds: with 1, bootstrap intervals come out too narrow.",
    ]


def test_agents_that_share_no_seed_lack_each_others(tmp_path):
    write_run(tmp_path, "a", "Env-v0", 0, [(0, 0), (10, 0.0007)])
    write_run(tmp_path, "b", "Env-v0", 1, [(0, 0), (20, 1)])
    assert report(tmp_path) == [
        "Missing seeds: a on Env-v0 lacks 1.",
        "Missing seeds: b on Env-v0 lacks 0.",
        "Unequal budgets: agents on Env-v0 have 10 to 20 steps.",
    ]
    assert "| Env-v0 | 0.00070 | 1.00 |" in (tmp_path / "report/report.md").read_text()


def test_unfinished_and_shorter_runs_are_left_out_by_name(tmp_path):
    write_run(tmp_path, "a", "Env-v0", 0, [(0, 0), (10, 10), (20, 20)])
    killed = write_run(tmp_path, "a", "Env-v0", 1, [(0, 0), (15, 99)], finished=False)
    short = write_run(tmp_path, "a", "Env-v0", 2, [(0, 0), (10, -99)])
    assert report(tmp_path) == [
        f"Left out: {killed.path} (a on Env-v0, seed 1) is unfinished, at step 15.",
        f"Left out: {short.path} has 10 steps, where another seed has 20.",
    ]
    assert table(tmp_path, "curves")["value"].tolist() == [0, 10, 20]
    assert table(tmp_path, "aggregates")["value"].tolist() == [20]
    with pytest.raises(ConfigError, match="is unfinished"):
        pe_agents.report(killed.path, tmp_path / "report")


def test_an_environment_that_an_agent_lacks_is_in_no_aggregate(tmp_path):
    write_run(tmp_path, "a", "Env-v0", 0, [(0, 0), (20, 2)])
    write_run(tmp_path, "b", "Env-v0", 0, [(0, 0), (20, 5)])
    write_run(tmp_path, "b", "Other-v0", 0, [(0, 0), (20, 99)])
    assert report(tmp_path) == [
        "Missing seeds: a on Other-v0 lacks 0.",
        "Not in the aggregates: Other-v0, which not every agent ran.",
    ]
    assert table(tmp_path, "aggregates")["value"].tolist() == [2, 5]


def test_one_id_under_two_settings_is_two_tasks_of_equal_weight(tmp_path):
    for seed, (ice, final) in enumerate([(True, 0), (False, 1), (False, 1), (False, 1)]):
        settings = {"Gymnasium.kwargs": f"{{'ice': {ice}}}", "Gymnasium.asynchronous": str(seed)}
        write_run(tmp_path, "a", "Lake-v0", seed, [(0, 0), (5, 1), (9, final)], **settings)
    report(tmp_path)
    assert table(tmp_path, "scores").set_index("environment")["value"].to_dict() == {
        "Lake-v0 (Gymnasium.kwargs={'ice': False})": 1,
        "Lake-v0 (Gymnasium.kwargs={'ice': True})": 0,
    }
    assert table(tmp_path, "aggregates")["value"].tolist() == [0.5]


@pytest.mark.parametrize("added", ["env/python_object.checksum", "Gymnasium.raw_return"])
def test_a_setting_that_only_one_run_has_may_set_it_apart(added, tmp_path):
    wrapped = {"Gymnasium.wrappers": "['gymnasium.wrappers.ClipReward']"}
    write_run(tmp_path, "a", "Env", 0, [(0, 0), (9, 1)], **wrapped)
    write_run(tmp_path, "a", "Env", 1, [(0, 0), (9, 50)], **wrapped, **{added: "True"})
    report(tmp_path)
    assert sorted(table(tmp_path, "scores")["value"]) == [1, 50]


def test_runs_that_were_scored_on_other_tasks_are_apart(tmp_path):
    for seed, size in enumerate([None, 5, 5, 9]):
        folder = write_run(tmp_path, "a", "Env", seed, [(0, 0), (9, seed)])
        scoped = f"@test/Env\ntest/Env.size = {size}"
        folder.config.write_text(f"Evaluation.environment = {size and scoped}\n")
    report(tmp_path)
    assert table(tmp_path, "scores").set_index("environment")["value"].to_dict() == {
        "Env (evaluation=@test/Env test/Env.size=5)": 1.5,
        "Env (evaluation=@test/Env test/Env.size=9)": 3,
        "Env (evaluation=as in training)": 0,
    }


def test_atari_runs_are_named_by_their_protocol_and_pooled_only_with_its_published_scores(tmp_path):
    stored = RunFolder(helpers.ROOT / "pe_agents/zoo/pong").read_summary()
    plain = stored["environment_settings"]
    sticky = plain | {"Atari.sticky_action_probability": "0.25"}
    brief = plain | {"Atari.max_episode_frames": "120", "Atari.max_noops": "0"}
    for seed, (settings, final) in enumerate([(plain, 14.6), (sticky, -3.05), (brief, -20.7)]):
        write_run(tmp_path, "Ours", "ALE/Pong-v5", seed, [(0, -21), (9, final)], **settings)
    (theirs := tmp_path / "theirs.csv").write_text("game,SPR\nPong,-20.7\n")
    assert "(sticky actions 0.25), since the published" in str(report(tmp_path, published=theirs))
    normalised = table(tmp_path, "runs").set_index("environment")["human_normalised"]
    assert normalised.to_dict() == {
        "ALE/Pong-v5 (no sticky actions)": 1,
        "ALE/Pong-v5 (no sticky actions, up to 0 no-ops, up to 120 frames)": 0,
        "ALE/Pong-v5 (sticky actions 0.25)": 0.5,
    }
    assert table(tmp_path, "aggregates")["value"].tolist() == [1, 0]
    theirs.write_text("# protocol: sticky actions 0.25\ngame,SPR\nPong,-20.7\n")
    report(tmp_path, published=theirs)
    assert table(tmp_path, "aggregates")["value"].tolist() == [0.5, 0]
    with pytest.raises(ConfigError, match="with their protocol: sticky actions"):
        pe_agents.report(tmp_path / "runs/0", tmp_path / "report", published=theirs)


def test_a_summary_names_its_protocol_even_if_it_was_stored_without(tmp_path):
    stored = RunFolder(helpers.ROOT / "pe_agents/zoo/pong").read_summary()
    assert stored["protocol"] == "no sticky actions"
    sticky = {"Atari.sticky_action_probability": "0.25"}
    folder = write_run(tmp_path, "a", "ALE/Pong-v5", 0, [(9, 1)], **sticky)
    assert '"protocol": "sticky actions 0.25"' in folder.summary.read_text()


def test_names_stay_text(tmp_path):
    name = "=1+$\\x$ | <b>_50%\n[a](b)"
    write_run(tmp_path, name, "@Env-v0", 0, [(0, 0), (1, -1)])
    write_run(tmp_path, "_plain", "@Env-v0", 0, [(0, 0), (1, 2)])
    report(tmp_path)
    first = table(tmp_path, "runs").iloc[0]
    assert first[["agent", "environment"]].tolist() == ["'" + name.replace("\n", " "), "'@Env-v0"]
    assert first["final"] == -1
    markdown = r"| =1+\$\\x\$ \| \<b\>\_50% \[a\](b) | -1.00 |"
    assert markdown in (tmp_path / "report/report.md").read_text()
    latex = r"=1+\$\textbackslash{}x\$ \textbar{} \textless{}b\textgreater{}\_50\% {[}a](b) & $-$1"
    assert latex in (tmp_path / "report/tables.tex").read_text()
    assert tables.markdown_text("www.a.b http://c") == r"www\.a.b http\://c"


def test_bad_input_is_refused_with_its_cause(tmp_path):
    with pytest.raises(ConfigError, match="no run folder"):
        report(tmp_path)
    write_run(tmp_path, "a", "Env-v0", 0, [(0, 0), (1, 1)])
    with pytest.raises(ConfigError, match="did you mean eval_return"):
        report(tmp_path, metric="eval_retrun")
    (tmp_path / "report").mkdir()
    (tmp_path / "report/scores.csv").write_text("mine")
    with pytest.raises(ConfigError, match="not part of a report"):
        report(tmp_path)
    assert (tmp_path / "report/scores.csv").read_text() == "mine"
    write_run(tmp_path, "a", "Env-v0", 0, [(0, 0), (2, 1)])
    with pytest.raises(ConfigError, match="same name, environment and seed"):
        report(tmp_path)


def test_runs_that_stop_once_solved(tmp_path):
    for seed, solved in enumerate([10, 20, None]):
        played = solved or 60
        curve = [(0, 0), (played, 3 * bool(solved))]
        folder = write_run(tmp_path, "a", "Sea", seed, curve, returns=[0] * played)
        ending = {"ended_by": "stop_when_solved" if solved else "episodes"}
        folder.write_summary(folder.read_summary() | ending | {"episodes_to_solve": solved})
    assert report(tmp_path) == ["Not in the aggregates: Sea, where runs stop once solved."]
    assert table(tmp_path, "curves")["value"].tolist() == [0, 1.5, 2, 2]
    episodes = table(tmp_path, "scores").set_index("measure").loc["episodes_to_solve"]
    assert (episodes["low"], episodes["value"]) == (1, 30)
    assert "| Sea | 2 of 3 |" in (tmp_path / "report/report.md").read_text()
    assert matplotlib.image.imread(tmp_path / "report/solving.png").std() > 0


def test_published_scores_stand_in_the_aggregates_and_profiles(tmp_path):
    # Random play and a human score -20.7 and 14.6 at Pong, and 307.3 and 6,951.6 at Ms. Pac-Man.
    for seed, pong in enumerate([14.6, -20.7]):
        write_run(tmp_path, "Ours", "ALE/Pong-v5", seed, [(0, -21), (9, pong)])
    write_run(tmp_path, "Ours", "ALE/MsPacman-v5", 0, [(0, 0), (9, 6951.6)])
    (theirs := tmp_path / "theirs.csv").write_text(
        "game,SPR,\nMs. Pacman,307.3,\npong,-3.05,\nAlien,1,\n"
    )
    report(tmp_path, published=theirs)
    aggregates = table(tmp_path, "aggregates").set_index("agent")["value"]
    assert aggregates["SPR (published)"] == pytest.approx(0.25)
    profiles = table(tmp_path, "profiles").round(6).to_numpy().tolist()
    assert profiles[:2] == [["Ours", 0, 0.75], ["Ours", 1, 0]]
    assert [row[1:] for row in profiles[2:]] == [[0, 0.5], [0.5, 0]]
    assert [x > 100 for x in helpers.colours(tmp_path / "report/profiles.png")] == [
        True,
        True,
        False,
    ]
    theirs.write_text("game,SPR\nPong,1\n")
    with pytest.raises(ConfigError, match=r"SPR .* lack ALE/MsPacman-v5"):
        report(tmp_path, published=theirs)
