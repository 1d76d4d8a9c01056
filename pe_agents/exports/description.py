"""What an export records of its environment, so that playing and converting it need none."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pe_agents.runtime.actions import ActionLayout
from pe_agents.runtime.observations import Spec

_FILE = Path("assets.extra", "inputs.json")  # The folder that TensorFlow leaves to others.


@dataclasses.dataclass(frozen=True)
class Description:
    """The environment as the policy met it.

    Attributes:
        specs: Each entry of the observation, with the set sizes of training.
        first_action: What the environment calls action 0.
        padding_values: A set's element that has only such a value is padding.
        choices: If an action is several choices, each one's number of options.
        pairs: If actions pick pairs, the two sets.
    """

    specs: Mapping[str, Spec]
    first_action: int | list = 0
    padding_values: Sequence[float] = ()
    choices: Sequence = ()
    pairs: Sequence[str] = ()

    def layout(self, width: int) -> ActionLayout:
        """Of a mask or logits so wide. A set's size may decide the number of choices."""
        trained = ActionLayout(self.choices or width)
        if trained.width == width:
            return trained
        return ActionLayout([self.choices[0]] * (width // self.choices[0]))

    @classmethod
    def read(cls, export: Path) -> "Description | None":
        """Exports from before format 3 have none."""
        if not (export / _FILE).exists():
            return None
        stored = json.loads((export / _FILE).read_bytes())
        specs = {
            name: Spec(**x | {"shape": tuple(x["shape"]), "dtype": np.dtype(x["dtype"])})
            for name, x in stored["specs"].items()
        }
        return cls(**stored | {"specs": specs})

    def write(self, export: Path) -> None:
        specs = {
            name: vars(x) | {"dtype": x.dtype.name, "low": _plain(x.low), "high": _plain(x.high)}
            for name, x in self.specs.items()
        }
        (export / _FILE).parent.mkdir(exist_ok=True)
        (export / _FILE).write_text(json.dumps(vars(self) | {"specs": specs}) + "\n")


def _plain(bound: np.ndarray) -> float | list:
    """One number if all entries share it. JSON has no infinity, so that becomes 1e38."""
    bound = np.nan_to_num(bound, posinf=1e38, neginf=-1e38)
    return (bound.flat[0] if len(np.unique(bound)) == 1 else bound).tolist()
