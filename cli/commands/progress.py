"""A long job's progress: a bar on a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

_LOG_SECONDS, _BAR_SECONDS = 30, 0.5


@contextmanager
def showing(
    count: Callable[[], int], seen: Callable[[], int], worked: Callable[[], int]
) -> Iterator[None]:
    """`count` runs beside the job, since listing can take long. `seen` includes skipped frames."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console, stop, started = Console(stderr=True), threading.Event(), time.monotonic()
    bar = Progress(
        BarColumn(),
        "{task.description}",
        console=console,
        transient=True,
        disable=not console.is_terminal,
        auto_refresh=False,
        redirect_stdout=False,
    )
    task, totals = bar.add_task("Starting", total=None), list[int]()

    def count_all() -> None:
        with suppress(Exception):  # The job meets the same fault, and reports it.
            totals.append(count())

    def show() -> None:
        while not stop.wait(_BAR_SECONDS if console.is_terminal else _LOG_SECONDS):
            rate, total = worked() / (time.monotonic() - started), max(totals, default=None)
            text = f"{seen():,}{f' of {total:,}' if total else ''} frames, {rate:.1f} a second"
            if total and rate:
                text += f", {timedelta(seconds=round(max(0, total - seen()) / rate))} left"
            bar.update(task, completed=seen(), total=total, description=text, refresh=True)
            if not console.is_terminal:
                print(text, file=sys.stderr)

    with bar:
        for work in (count_all, show):
            threading.Thread(target=work, daemon=True).start()
        try:
            yield
        finally:
            stop.set()
