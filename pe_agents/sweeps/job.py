"""One run of a sweep, trained by `launch.train` in a process of its own."""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from pe_agents import signals
from pe_agents.config.request import Request
from pe_agents.errors import ConfigError
from pe_agents.runs import checksums
from pe_agents.runs.folder import RunFolder

_THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS")
POLL_SECONDS = 0.2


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
        environment = {
            **os.environ,
            **dict.fromkeys(_THREAD_VARIABLES, str(threads)),
            signals.PARENT_VARIABLE: str(os.getpid()),
        }
        path = self.working_dir / self.log
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as log:
                process = subprocess.Popen(
                    self._command(), stdout=log, stderr=log, env=environment, cwd=self.working_dir
                )
        except OSError as error:
            return f"cannot start: {error}"
        try:
            while process.returncode is None:
                check_signals()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
            if process.returncode:
                check_signals()  # Ctrl-C reaches the run too, which is no failure.
        finally:
            process.terminate()
            process.wait()
        if process.returncode < 0:
            return f"killed by {signal.Signals(-process.returncode).name}"
        if process.returncode:
            last_line = path.read_text(errors="replace").strip().rpartition("\n")[2]
            return last_line.removeprefix("error: ") or f"exit status {process.returncode}"
        with contextlib.suppress(ConfigError):
            if RunFolder(self.working_dir / self.folder).read_summary()["finished"]:
                return None
        return "it exited before its last step"

    def _command(self) -> list[str]:
        request = self.request
        return [
            *(sys.executable, "-m", "launch.train"),
            *(f"--gin_file={name}" for name in request.gin_files),
            *(f"--gin_param={binding}" for binding in request.bindings),
            f"--name={request.label}",
            f"--root_dir={self.folder}",
        ]
