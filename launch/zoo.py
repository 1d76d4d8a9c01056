"""Lists the trained models, which --policy takes by name.

python -m launch.zoo
"""

from launch import cli
from pe_agents import zoo


def main() -> None:
    for name, model in zoo.models().items():
        print(f"{name}: {model['description']}\n  {model['score']}\n  {model['command']}")


if __name__ == "__main__":
    cli.run(main)
