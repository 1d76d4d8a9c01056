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

    def train(self, threads: int, check_signals: Callable[[], None]) -> str | None:
        """Returns the cause of a failure. If interrupted, it waits for the run's checkpoint."""
        with contextlib.closing(Worker(threads)) as worker:
            return self.train_on(worker, check_signals)

    def train_on(self, worker: Worker, check_signals: Callable[[], None]) -> str | None:
        """A user's code may keep state in its modules, so it gets a process to itself."""
        request, path = self.request, self.working_dir / self.log
        arguments = {
            "gin_files": request.gin_files,
            "gin_params": request.bindings,
            "name": request.label,
            "root_dir": self.folder,
        }
        with contextlib.ExitStack() as alone:
            if request.imports_modules():
                worker.close()
                alone.callback(worker.close)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                status = worker.train(arguments, self.working_dir, path, check_signals)
            except OSError as error:
                return f"cannot start: {error}"
        if status:
            check_signals()  # Ctrl-C reaches the run too, which is no failure.
        if status < 0:
            return f"killed by {signal.Signals(-status).name}"
        if status:
            last_line = path.read_text(errors="replace").strip().rpartition("\n")[2]
            return last_line.removeprefix("error: ") or f"exit status {status}"
        with contextlib.suppress(ConfigError):
            if RunFolder(self.working_dir / self.folder).read_summary()["finished"]:
                return None
        return "it exited before its last step"
