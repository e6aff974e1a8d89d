"""Refusing, before any work, what will not fit in memory."""

MAX_MEMORY = 8e9  # bytes: the default limit on square matrices


def check_memory(needed: float, limit: float, what: str, instead: str) -> None:
    if needed > limit:
        raise ValueError(
            f"{what} would need {needed / 1e9:,.3g} GB, above max_memory={limit:.3g} bytes. "
            f"{instead}, or raise max_memory."
        )


def check_square(size: int, limit: float, what: str, instead: str, copies: int = 4) -> None:
    """An eigenproblem holds about four copies of its matrix."""
    check_memory(
        8.0 * copies * size**2, limit, f"{what}, with {size:,} × {size:,} matrices,", instead
    )
