"""One run of `tritonserver`, with every process that it starts."""

import os
import secrets
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

# For the workers to answer what they hold, and then for Triton to send it and end.
DRAIN_SECONDS, EXIT_SECONDS = 20, 5
# If this process is killed outright, the kernel still tells Triton to stop (PR_SET_PDEATHSIG).
# As a preexec_fn, it could deadlock on a lock that another thread held at the fork.
_TIED = """import ctypes, os, sys
ctypes.CDLL(None).prctl(1, 15)
os.execv(sys.argv[1], sys.argv[1:])"""
# Else glibc returns each image's buffers to the kernel, which doubles the decoding of a large one.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
# Logged as an error on every machine without a GPU, and at every orderly stop.
_HARMLESS = (b"CudaDriverHelper has not been initialized", b"Signal (15) received")


class TritonProcess:
    """Start and stop it on one thread: the kernel ends it when that thread ends."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._region = f"monolift-{secrets.token_hex(8)}-"
        command = [sys.executable, "-S", "-c", _TIED, *command]
        self.process = subprocess.Popen(
            [*command, f"--backend-config=python,shm-region-prefix-name={self._region}"],
            env=_KEEP_FREED_MEMORY | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # Ctrl-C must reach only this process: a stub that gets it drops the requests it holds.
            start_new_session=True,
        )
        self._relay = threading.Thread(target=_relay, args=[self.process.stdout], daemon=True)
        self._relay.start()

    def drain(self) -> None:
        """Lets it answer what it has accepted."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2 * EXIT_SECONDS)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._relay.join()
        for region in Path("/dev/shm").glob(f"{self._region}*"):  # It may hold callers' images.
            region.unlink(missing_ok=True)


def _relay(log: IO[bytes]) -> None:
    with log:
        for line in log:
            if not any(notice in line for notice in _HARMLESS):
                sys.stderr.write(line.decode(errors="replace"))
