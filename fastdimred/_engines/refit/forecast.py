"""A word of warning before a search that will refit for long."""

import warnings

from joblib import effective_n_jobs

LONG_SECONDS = 60


class Forecast:
    """Times the first fits. The slowest is left out, since the first may be slow for once."""

    def __init__(self, reason: str) -> None:
        self._reason, self._fits, self._workers = reason, 0.0, 1
        self._count, self._total, self._slowest, self._said = 0, 0.0, 0.0, False

    def expect(self, fits: float, n_jobs: int | None) -> None:
        self._fits, self._workers = self._fits + fits, effective_n_jobs(n_jobs)

    def observe(self, seconds: float) -> None:
        """Of one fit and its score."""
        self._count, self._total = self._count + 1, self._total + seconds
        self._slowest = max(self._slowest, seconds)
        each = (self._total - self._slowest) / max(self._count - 1, 1)
        if not self._said and (estimate := each * self._fits / self._workers) > LONG_SECONDS:
            self._said = True
            warnings.warn(
                f"This search will take about {_duration(estimate)}: it refits the estimator some "
                f"{self._fits:,.0f} times, as there is {self._reason}. Faster ways: "
                "guide='linear' in a sequential search, which fits it only to the subsets along "
                "the way; n_jobs=-1, to use every core; or a compiled model such as Ridge or "
                "LogisticRegression.",
                stacklevel=2,
            )


def _duration(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
