"""Scores a trained policy on new games, beside its config's baselines.

python -m launch.evaluate --policy=runs/my_run --episodes=1000
"""

from absl import flags

import pe_agents
from launch import baseline_flags, cli

POLICY = flags.DEFINE_string("policy", None, "A run folder, or a name in the zoo.", required=True)
EPISODES = flags.DEFINE_integer("episodes", None, "Default: the run's Evaluation.episodes.")
SEED = flags.DEFINE_integer("seed", 0, "Picks the games.")
UNTRAINED = flags.DEFINE_bool("untrained", False, "Also play its seed's random first weights.")
BEST = flags.DEFINE_bool("best", False, "Play the weights that evaluated best, not the last.")
VIDEO = flags.DEFINE_string("video", None, "A new .gif file, for the start of one episode.")
VIDEO_STEPS = flags.DEFINE_integer("video_steps", 1_000, "The video's greatest length.")
GIN_PARAMS = flags.DEFINE_multi_string("gin_param", [], "A binding that overrides the run's.")
flags.adopt_module_key_flags(baseline_flags)


def main() -> None:
    from pe_agents.analysis import scoreboard

    options = cli.keywords(POLICY, EPISODES, SEED, UNTRAINED, VIDEO, VIDEO_STEPS, BEST)
    baselines = baseline_flags.BASELINES.value
    results = pe_agents.evaluate(gin_params=GIN_PARAMS.value, baselines=baselines, **options)
    print(scoreboard.render(results))
    if VIDEO.value:
        print(f"Video: {VIDEO.value}")


if __name__ == "__main__":
    cli.run(main)
