"""A run's progress, for the terminal and for TensorBoard."""

import time
from pathlib import Path

from rich.console import Console
from rich.progress import Progress
from tensorboardX import SummaryWriter

_SECONDS_BETWEEN_LINES = 60


class Monitor:
    def __init__(self, folder: Path, first_step: int, is_shown: bool) -> None:
        self.console = Console(stderr=True, quiet=not is_shown, markup=False, soft_wrap=True)
        no_bar = not self.console.is_terminal
        self.bar = Progress(
            console=self.console, transient=True, refresh_per_second=1, disable=no_bar
        )
        self.task = self.bar.add_task("Training", total=1)
        # Steps after the last checkpoint are trained again, so their old figures are dropped.
        self.board = SummaryWriter(str(folder), purge_step=first_step + 1, write_to_disk=is_shown)
        self.printed_at = -float("inf")
        if first_step:
            self.console.print(f"Resuming at step {first_step}.")

    def __enter__(self) -> "Monitor":
        self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.bar.stop()
        self.board.close()

    def log_losses(self, step: int, progress: float, losses: dict[str, float], rate: float) -> None:
        for name, loss in losses.items():
            self.board.add_scalar(f"loss/{name}", loss, step)
        self.board.add_scalar("speed/crops_per_second", rate, step)
        status = f"Step {step}: loss {losses['total']:.2f}, {rate:.1f} crops/s"
        self.bar.update(self.task, completed=progress, description=status)
        is_due = time.monotonic() - self.printed_at > _SECONDS_BETWEEN_LINES
        if is_due and self.bar.disable:
            self.console.print(f"{progress:4.0%} {status}")
            self.printed_at = time.monotonic()

    def log_scores(self, step: int, scores: dict[str, float]) -> None:
        for name, score in scores.items():
            self.board.add_scalar(f"holdout/{name.replace(' ', '_')}", score, step)
        self.board.flush()
        figures = ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
        self.console.print(f"Step {step}, held out: {figures}")
