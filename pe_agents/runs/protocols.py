"""The rules under which an Atari game was played, which its id does not decide."""

from collections.abc import Mapping

DQN = "no sticky actions"  # With up to 30 no-ops and 108,000 frames, as in most published tables.


def name(environment_settings: Mapping[str, str]) -> str | None:
    """From a summary's settings. None for any other environment."""
    if "Atari.sticky_action_probability" not in environment_settings:
        return None
    sticky = environment_settings["Atari.sticky_action_probability"]
    noops = environment_settings.get("Atari.max_noops", "30")
    frames = environment_settings.get("Atari.max_episode_frames", "108000")
    parts = [
        DQN if sticky in ("0", "0.0") else f"sticky actions {sticky}",
        "" if noops == "30" else f"up to {noops} no-ops",
        "" if frames == "108000" else f"up to {frames} frames",
    ]
    return ", ".join(filter(None, parts))
