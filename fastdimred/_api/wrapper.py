"""What the selectors that wrap a user's estimator share: its tags, and metadata routing."""

from typing import Any

from sklearn.base import MetaEstimatorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from fastdimred._api.problem import Metadata, criterion_of, route
from fastdimred._api.selector import Selector
from fastdimred._engines.refit.arguments import allows_nan
from fastdimred._scoring.scorers import Scorer


class Wrapper(MetaEstimatorMixin, Selector):
    # Under metadata routing these go to whichever of the estimator, scorer and splitter asks.
    __metadata_request__fit = {"sample_weight": False, "groups": False}

    estimator: Any

    def _estimator(self) -> Any:
        """Under a training criterion, a subset model stands for its own unpenalised one."""
        if (
            isinstance(self.estimator, Selector)
            and self.estimator._has_own_model
            and self.criterion != Scorer.name
        ):
            for option in ("offset", "class_weight"):
                if getattr(self.estimator, option, None) is not None:
                    raise ValueError(
                        f"A selector cannot apply its estimator's {option} under a criterion. Fit "
                        f"the {type(self.estimator).__name__} itself, with "
                        f"criterion={self.criterion!r}."
                    )
            return self.estimator._estimator()
        return self.estimator

    def _route(self, sample_weight: Any, groups: Any, params: dict[str, Any]) -> Metadata:
        return route(self, sample_weight, groups, params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        scored = not criterion_of(self) and hasattr(self.estimator, "__sklearn_tags__")
        tags.input_tags.allow_nan = scored and allows_nan(self.estimator)
        if criterion := criterion_of(self):
            tags.target_tags.required = criterion.needs_y
        elif scored:
            tags.target_tags.required = get_tags(self.estimator).target_tags.required
        return tags

    def _own_requests(self) -> list[str]:
        """What `set_fit_request` asked for, to use as a plain argument."""
        requests = super().get_metadata_routing().fit.requests
        return [name for name in ("sample_weight", "groups") if requests.get(name)]

    def get_metadata_routing(self) -> MetadataRouter:
        """Route `fit`'s metadata to the estimator, the scorer and the splitter."""
        router = MetadataRouter(owner=self).add_self_request(self)
        children, validates = [], not criterion_of(self)
        if validates and hasattr(self.cv, "split"):
            children.append(("splitter", "split", self.cv))
        if self.estimator is not None and "sample_weight" not in self._own_requests():
            children.append(("estimator", "fit", self.estimator))
            if validates:
                children.append(("scorer", "score", check_scoring(self.estimator, self.scoring)))
        for name, method, child in children:
            router.add(
                method_mapping=MethodMapping().add(caller="fit", callee=method), **{name: child}
            )
        return router
