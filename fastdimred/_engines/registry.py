"""Which model runs a fit: a compiled one that honours every parameter, or else refitting."""

from importlib import import_module
from typing import Any

from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fastdimred._data.table.coding import Coded
from fastdimred._engines import translation as t
from fastdimred._engines.linear.least_squares import LeastSquares
from fastdimred._engines.linear.separability import ClassScatter
from fastdimred._engines.protocol import Model, Problem
from fastdimred._engines.refit.model import Refit
from fastdimred._scoring.criterion import Needs

# Importing a module registers the estimators that it `translates`.
for _module in [
    "final.cox",
    "likelihood.models",
    "linear.lda",
    "linear.least_squares",
    "moments.naive_bayes",
    "neighbors.model",
]:
    import_module(f"{__package__}.{_module}")


def choose_model(estimator: Any, problem: Problem, table: Coded | None = None) -> Model:
    """An estimator that is refitted is given the `table`'s own columns, if there is one."""
    criterion = problem.criterion
    if criterion.needs is Needs.CLASS_SCATTER:
        return ClassScatter()
    if estimator is None:
        return LeastSquares()
    try:
        return _compiled(estimator, problem)
    except t.NotCompiled as reason:
        if criterion.validates:
            return Refit(estimator, f"no compiled engine for {reason}", table)
    raise ValueError(
        f"criterion={criterion.name!r} is not defined for {estimator!r}. Every criterion of "
        "regression is defined for plain LinearRegression, or no estimator; AIC and its kin also "
        "for the unpenalised LogisticRegression(C=np.inf), PoissonRegressor(alpha=0) and "
        "GammaRegressor(alpha=0). Otherwise use criterion='cv'."
    )


def _compiled(estimator: Any, problem: Problem) -> Model:
    centres = scales = False
    if type(estimator) is Pipeline:
        t.check_parameters(estimator, _PIPELINE)
        *before, estimator = (step for _, step in estimator.steps)
        t.require_compiled([type(s) for s in before] in ([], [StandardScaler]), "this pipeline")
        for scaler in before:
            t.check_parameters(scaler, dict.fromkeys(["copy", "with_mean", "with_std"], t.is_flag))
            centres, scales = scaler.with_mean, scaler.with_std
    t.require_compiled(type(estimator) in t.TRANSLATIONS, type(estimator).__name__)
    parameters, translate = t.TRANSLATIONS[type(estimator)]
    t.check_parameters(estimator, parameters)
    target, criterion = problem.target, problem.criterion
    t.require_compiled(target.routed is None, "routed metadata, other than one set of weights")
    t.require_compiled(target.y.ndim == 1 or not is_classifier(estimator), "several label columns")
    shifts_matter = not getattr(estimator, "fit_intercept", True)
    t.require_compiled(not (centres and shifts_matter), "centring with no intercept")
    model = translate(estimator, bool(scales), problem)
    t.require_compiled(criterion.needs in model.provides, "this scorer")
    return model


def _are_steps(value: Any) -> bool:
    pairs = isinstance(value, list | tuple) and all(isinstance(s, list | tuple) for s in value)
    names = [step[0] for step in value if len(step) == 2] if pairs else []
    valid = {name for name in names if isinstance(name, str) and "__" not in name}
    return pairs and len(valid - _PIPELINE.keys()) == len(value) > 0


_PIPELINE: dict[str, t.Test] = {
    "memory": lambda value: isinstance(value, str | None) or hasattr(value, "cache"),
    "steps": _are_steps,
    "transform_input": t.one_of(None),
    "verbose": t.is_flag,
}
