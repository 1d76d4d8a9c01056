"""`pe-agents COMMAND ...` is `python -m launch.COMMAND ...`."""

import runpy
import sys

from pe_agents.errors import suggestion

COMMANDS = {
    "train": "train an agent, or resume its run",
    "actor": "play for a learner in another process",
    "evaluate": "score a trained policy",
    "export": "write a trained policy as a SavedModel, ONNX or TFLite",
    "sweep": "train many runs, here, under Slurm or on Ray",
    "tune": "search for the best bindings",
    "report": "turn run folders into plots and tables",
    "figures": "redraw the bandit paper's figures from runs",
    "allocate": "split the next batch of an A/B/n test",
    "backtest": "replay past A/B/n tests under each policy",
    "schedule": "schedule a job shop",
    "zoo": "list the trained models",
}


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help", "help"):
        print("usage: pe-agents COMMAND [--help]\n")
        print("\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items()))
    elif command in COMMANDS:
        sys.path.insert(0, "")  # As with `python -m`, so that --env finds the user's module.
        runpy.run_module(f"launch.{command}", run_name="__main__", alter_sys=True)
    else:
        print(f"error: unknown command {command}{suggestion(command, COMMANDS)}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
