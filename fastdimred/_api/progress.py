"""A progress bar that appears by itself when a fit takes long and somebody is watching."""

import sys
import time
from typing import Any

DELAY = 2.0  # seconds


class Progress:
    """Counts candidates: those of the whole search where that is known, or else of this move."""

    def __init__(self, mode: bool | str) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        wait = (DELAY if watched else None) if mode == "auto" else (0.0 if mode else None)
        self._due = float("inf") if wait is None else time.monotonic() + wait
        self._bar: Any = None
        self._label, self._status, self._known = "", "", False
        self._total, self._done = 0, 0

    def stage(self, label: str, total: int | None) -> None:
        self._label, self._status, self._known = label, "", total is not None
        self._restart(total or 0)

    def announce(self, count: int) -> None:
        if not self._known:
            self._restart(count)

    def _restart(self, total: int) -> None:
        self._total, self._done = total, 0
        if self._bar is not None:
            self._bar.set_description(self._label, refresh=False)
            self._bar.reset(total)

    def moved(self, size: int, score: float) -> None:
        self._status = f"size {size}, score {score:.4g}"
        self.tick(0)

    def tick(self, count: int) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.set_postfix_str(self._status, refresh=False)
            self._bar.update(count)
        elif time.monotonic() >= self._due:
            from tqdm import tqdm  # most fits never need it

            self._bar = tqdm(
                desc=self._label, total=self._total, initial=self._done, postfix=self._status,
                unit=" candidates", unit_scale=True, miniters=0, leave=False,
            )  # fmt: skip

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
