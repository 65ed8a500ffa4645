"""Hands a changed model file to the running worker, once it has worked in a process of its own."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

from monolift.core.errors import MonoliftError

_POLL_SECONDS, _TRIAL_SECONDS = 0.5, 300


def signature(path: Path) -> tuple[int, int, int] | None:
    """Changes when the file does. Links are followed, so turning one counts."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def watch(source: Path, served: Path, tried: object, stop: threading.Event) -> None:
    """`tried` is the signature of the file that is being served."""
    seen = tried
    while not stop.wait(_POLL_SECONDS):
        before, seen = seen, signature(source)
        if seen not in (tried, None) and seen == before:  # Otherwise it is still being written.
            tried = seen
            if cause := _install(source, served):
                print(f"Refused the new {source}, and kept the old model: {cause}", file=sys.stderr)


def _install(source: Path, served: Path) -> str | None:
    """Why it cannot be served, if it cannot."""
    candidate = served.with_name("candidate.onnx")
    try:
        shutil.copyfile(source, candidate)
        command = [sys.executable, "-m", __name__, str(candidate)]
        trial = subprocess.run(command, capture_output=True, text=True, timeout=_TRIAL_SECONDS)
        if trial.returncode == 0:
            candidate.replace(served)
            return None
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    last_line = trial.stderr.strip().rpartition("\n")[2].replace(str(candidate), "It")
    return last_line or f"It crashed the runtime (status {trial.returncode})."


if __name__ == "__main__":
    from monolift.serving.pipeline import Pipeline
    from monolift.serving.runtime import Runtime

    try:
        Pipeline(Runtime(Path(sys.argv[1]))).warm_up()
    except MonoliftError as refusal:
        sys.exit(str(refusal))
