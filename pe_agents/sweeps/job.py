"""One run of a sweep, trained in another process."""

import contextlib
import dataclasses
import signal
from collections.abc import Callable
from pathlib import Path

from pe_agents.config.request import Request
from pe_agents.errors import ConfigError
from pe_agents.runs import checksums
from pe_agents.runs.folder import RunFolder
from pe_agents.sweeps.needs import Needs
from pe_agents.sweeps.worker import Worker


@dataclasses.dataclass(frozen=True)
class Job:
    request: Request
    folder: Path
    working_dir: Path = dataclasses.field(default_factory=Path.cwd)

    @property
    def log(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.log")

    def is_finished(self) -> bool:
        """In any doubt it is not: `launch.train` then decides, and says why."""
        folder = RunFolder(self.working_dir / self.folder)
        with contextlib.suppress(ConfigError):
            summary = folder.read_summary()
            is_same = summary.get("fingerprint") == self.request.fingerprint()
            return summary["finished"] and is_same and not checksums.damage(folder.policy)
        return False

    def start(self, worker: Worker) -> None:
        """Lets the worker load TensorFlow while it waits."""
        with contextlib.suppress(OSError):  # `train_on` will say so.
            worker.start(*self._places())

    def needs(self, worker: Worker, check_signals: Callable[[], None]) -> Needs:
        with contextlib.suppress(OSError):
            return worker.ask(self.request, None, *self._places(), check_signals)[1] or Needs()
        return Needs()

    def train_on(self, worker: Worker, check_signals: Callable[[], None]) -> str | None:
        """Returns the cause of a failure."""
        # A user's code may keep state in its modules, so it gets a process to itself.
        if (is_alone := self.request.imports_modules()) and worker.is_used:
            worker.close()
        try:
            status, _ = worker.ask(self.request, self.folder, *self._places(), check_signals)
        except OSError as error:
            return f"cannot start: {error}"
        if is_alone:
            worker.close()
        if status:
            check_signals()  # Ctrl-C reaches the run too, which is no failure.
        if status < 0:
            return f"killed by {signal.Signals(-status).name}"
        if status:
            output = (self.working_dir / self.log).read_text(errors="replace")
            last_line = output.strip().rpartition("\n")[2]
            return last_line.removeprefix("error: ") or f"exit status {status}"
        with contextlib.suppress(ConfigError):
            if RunFolder(self.working_dir / self.folder).read_summary()["finished"]:
                return None
        return "it exited before its last step"

    def _places(self) -> tuple[Path, Path]:
        """The working folder and the log."""
        (log := self.working_dir / self.log).parent.mkdir(parents=True, exist_ok=True)
        return self.working_dir, log
