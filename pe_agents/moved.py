"""Released names that now live with their task, and are still found where they were.

They load on first use, so that no general package depends on a task's.
"""

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

# An old module: the new one, and the names that the old one's package exported from it.
_MOVED = {
    "pe_agents.agents.posterior_backup": (
        "pe_agents.bandits.posterior_backup",
        ["PosteriorBackup"],
    ),
    "pe_agents.envs.ab_test": ("pe_agents.ab_tests.learning.environment", ["AbTest"]),
    "pe_agents.envs.bandit": (
        "pe_agents.bandits.environment",
        ["BernoulliBandit", "beta_rates", "one_good_arm", "uniform_rates"],
    ),
}


def reexports(package: str) -> tuple[list[str], Callable[[str], Any]]:
    """The names that have left `package`, and a module `__getattr__` that finds them."""
    homes = {
        name: new
        for old, (new, names) in _MOVED.items()
        for name in names
        if old.startswith(f"{package}.")
    }

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(homes[name]), name)

    return list(homes), find


class _OldModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Importing an old module gives the new one."""

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:  # type: ignore[override]
        return importlib.machinery.ModuleSpec(name, self) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_MOVED[module.__name__][0])


sys.meta_path.append(_OldModules())
