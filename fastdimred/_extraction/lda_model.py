"""What a fitted linear rule predicts: values, class scores, labels and posterior probabilities."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastdimred._data.matrix import Block
from fastdimred._extraction.projection import RowMap, is_rounded
from fastdimred._extraction.standardized import Centre
from fastdimred._tolerances import OFFSET_ROUNDING, ROUNDING
from fastdimred._types import Array, Floats


class Decision(NamedTuple):
    """Class scores are slopes · (x − centre) + bias. Two classes have one: the log odds."""

    slopes: Floats
    bias: Floats

    def intercept(self, centre: Centre) -> Floats:
        return self.bias - self.slopes @ centre.mean

    def gave(self, coef: Array, intercept: Array, centre: Centre) -> bool:
        """Whether these public attributes are still its rounded values."""
        if not (is_rounded(coef, self.slopes) and intercept.shape == self.bias.shape):
            return False
        if is_rounded(intercept, exact := self.intercept(centre)):
            return True
        # Another machine may have added up the products in another order.
        slack = ROUNDING * np.abs(self.slopes) @ np.abs(centre.mean)
        return np.allclose(intercept, exact, OFFSET_ROUNDING, slack)

    def _map(self, centre: Centre, finish: Callable[..., Any], like: Array) -> RowMap:
        return RowMap(centre, self.slopes.T, like, partial(finish, self.bias))

    def values(self, centre: Centre, shape: tuple[int, ...]) -> RowMap:
        """As a regression: each row gives values of this shape."""
        finish = _values if shape else _scores
        return self._map(centre, finish, np.empty(shape))

    def scores(self, centre: Centre, classes: Array) -> RowMap:
        return self._map(centre, _scores, np.empty(() if len(self.bias) == 1 else len(classes)))

    def labels(self, centre: Centre, classes: Array) -> RowMap:
        return self._map(centre, partial(_labels, classes), np.empty((), classes.dtype))

    def log_posteriors(self, centre: Centre, classes: Array) -> RowMap:
        return self._map(centre, _log_posteriors, np.empty(len(classes)))

    def posteriors(self, centre: Centre, classes: Array) -> RowMap:
        return self._map(centre, _posteriors, np.empty(len(classes)))


def decision_for(
    coef: Array, intercept: Array, fitted: Decision | None, centre: Any
) -> tuple[Decision, Centre]:
    """The `fitted` rule, with all its digits, unless the public attributes have been changed."""
    if fitted is not None and fitted.gave(coef, intercept, centre):
        return fitted, centre
    zeros, bias = np.zeros(coef.shape[1]), np.broadcast_to(intercept, len(coef)).astype(float)
    return Decision(coef, bias), Centre(zeros, zeros)


def _values(bias: Floats, block: Block, projected: Any) -> Any:
    projected += block.send(bias)
    return projected


def _scores(bias: Floats, block: Block, projected: Any) -> Any:
    projected = _values(bias, block, projected)
    return projected[:, 0] if len(bias) == 1 else projected


def _labels(classes: Array, bias: Floats, block: Block, projected: Any) -> Any:
    xp, scores = block.xp, _scores(bias, block, projected)
    codes = xp.astype(scores > 0, xp.int64) if len(bias) == 1 else xp.argmax(scores, axis=1)
    if classes.dtype.kind in "biuf":
        return xp.take(block.send(classes), codes)
    return classes[block.fetch(codes)]


def _relative(bias: Floats, block: Block, projected: Any) -> Any:
    """Class scores (classes, rows), less each row's greatest. Long rows reduce far faster."""
    xp, scores = block.xp, _scores(bias, block, projected)
    by_class = [xp.zeros_like(scores), scores] if len(bias) == 1 else xp.unstack(scores, axis=1)
    scores = xp.stack(by_class)
    scores -= xp.max(scores, axis=0)
    return scores


def _log_posteriors(bias: Floats, block: Block, projected: Any) -> Any:
    xp, scores = block.xp, _relative(bias, block, projected)
    return (scores - xp.log(xp.sum(xp.exp(scores), axis=0))).T


def _posteriors(bias: Floats, block: Block, projected: Any) -> Any:
    odds = block.xp.exp(_relative(bias, block, projected))
    odds /= block.xp.sum(odds, axis=0)
    return odds.T
