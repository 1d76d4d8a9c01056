"""What a command says of a run that it has trained."""

from typing import Any

from pe_agents.callbacks import scores_in
from pe_agents.runtime.digits import significant


def print_outcome(summary: dict[str, Any]) -> None:
    speed = summary["steps_per_second"]
    print(f"{summary['env_steps']:,} steps" + (f" at {speed:,.0f} a second" if speed else ""))
    if "episodes_to_solve" in summary:
        solved, played = summary["episodes_to_solve"], summary["episodes"]
        print(f"Solved in {solved:,} episodes" if solved else f"Not solved in {played:,} episodes")
    scores = scores_in(summary)
    cut_share = scores.pop("truncated", 0)
    print("Evaluation:", ", ".join(f"{name} {significant(x)}" for name, x in scores.items()))
    if cut := summary.get("cut_episodes"):
        print(f"{cut:,} of its {round(cut / cut_share):,} episodes were cut by a time limit")
    if summary.get("best_step") not in (None, summary["env_steps"]):
        print(
            f"Step {summary['best_step']:,} evaluated best: launch.evaluate --best scores it anew"
        )
    print(f"Export: {summary['root_dir']}/policy")
