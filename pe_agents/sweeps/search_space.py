"""What a search's gin file binds."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pe_agents.annotations import Count, Whole, checked
from pe_agents.errors import ConfigError

if TYPE_CHECKING:
    import optuna


@checked
@dataclasses.dataclass(frozen=True)
class Tune:
    """Its file's other bindings apply to every run.

    Attributes:
        config: The agent's gin files.
        ranges: For each gin parameter, a list of values, `(low, high)` or `(low, high, 'log')`.
            Whole bounds give whole numbers.
        score: The evaluation's, as a mean over `seeds`. With a minus in front, lower is better.
        stages: A trial trains in this many equal parts. After each but the last, it is pruned
            if it is below the median of the earlier trials.
        parallel_trials: How many are trained at a time.
        test_seeds: These choose nothing, and score the winner.
    """

    config: Sequence[str] = ()
    ranges: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    score: str = "return"
    trials: Count = 20
    seeds: Sequence[Whole] = (100, 101)
    stages: Count = 2
    parallel_trials: Count = 2
    test_seeds: Sequence[Whole] = (0, 1, 2, 3, 4)

    def __post_init__(self) -> None:
        for name in ("config", "ranges", "seeds", "test_seeds"):
            if not getattr(self, name):
                raise ConfigError(f"a search needs Tune.{name}")
        if len({*self.seeds, *self.test_seeds}) < len(self.seeds) + len(self.test_seeds):
            raise ConfigError("a seed may stand only once in Tune.seeds and Tune.test_seeds")
        for name, values in self.ranges.items():
            if not (values if isinstance(values, list) else _is_range(values)):
                raise ConfigError(
                    f"the range of {name} must be a list of values, (low, high), or "
                    f"(low, high, 'log') above 0, and not {values!r}"
                )

    def size(self) -> float:
        """How many different trials there can be."""
        return math.prod(map(_size, self.ranges.values()))

    def suggest(self, trial: "optuna.Trial") -> list[str]:
        """As bindings. A trial that has them already gives the same again."""
        return [f"{name} = {_suggest(trial, name, x)}" for name, x in self.ranges.items()]


def _is_range(values: Sequence[Any]) -> bool:
    match values:
        case (int() | float() as low, int() | float() as high):
            return low < high
        case (int() | float() as low, int() | float() as high, "log"):
            return 0 < low < high
    return False


def _size(values: Sequence[Any]) -> float:
    if isinstance(values, list):
        return len(set(map(repr, values)))
    low, high, *_ = values
    return high - low + 1 if isinstance(low, int) and isinstance(high, int) else math.inf


def _suggest(trial: "optuna.Trial", name: str, values: Sequence[Any]) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(name, [repr(value) for value in values])
    low, high, *log = values
    if isinstance(low, int) and isinstance(high, int):
        return trial.suggest_int(name, low, high, log=bool(log))
    # Short enough to read, with more digits for a narrow range such as a discount's.
    digits = 3 + math.ceil(math.log10(max(abs(low), abs(high)) / (high - low)))
    value = float(f"{trial.suggest_float(name, low, high, log=bool(log)):.{digits}g}")
    return min(max(value, low), high)
