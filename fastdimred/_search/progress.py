"""A progress bar that appears by itself when a fit takes long and somebody is watching."""

import sys

from tqdm import tqdm

DELAY = 2.0  # seconds


class Progress:
    """Counts candidates. Where their total is unknown, the bar ends at the current move's last."""

    def __init__(self, mode: bool | str, label: str, unit: str = "candidates") -> None:
        interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        hidden, delay = (not interactive, DELAY) if mode == "auto" else (not mode, 0)
        self._knows_total, self._bar = False, None
        if not hidden:
            self._bar = tqdm(
                desc=label,
                unit=f" {unit}",
                unit_scale=True,
                miniters=0,
                leave=False,
                delay=delay,
            )

    def set_total(self, total: int | None) -> None:
        if self._bar is not None:
            self._bar.total, self._knows_total = total, total is not None

    def begin_move(self, n_candidates: int) -> None:
        if self._bar is not None and not self._knows_total:
            self._bar.total = self._bar.n + n_candidates

    def scored(self, n_candidates: int) -> None:
        if self._bar is not None:
            self._bar.update(n_candidates)

    def advance(self, n_candidates: int) -> None:
        self.begin_move(n_candidates)
        self.scored(n_candidates)

    def end_move(self, size: int, score: float) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(f"size {size}, score {score:.4g}", refresh=False)
            self._bar.update(0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
