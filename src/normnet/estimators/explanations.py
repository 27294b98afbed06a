"""The estimators' `explain`, `interactions` and `effects`, and their summary in a notebook."""

from collections.abc import Callable
from typing import Any

from sklearn import get_config
from sklearn.utils import estimator_html_repr

from normnet.effects import EffectTable, effects
from normnet.explain import Explanation, Interaction, explain, interactions
from normnet.model import Background, LabelledRows, Predictor, Table
from normnet.storage import SavedModel


class ExplanationMethods:
    """Explanations of a fitted estimator. `background_` is the summary of the training rows that they use."""

    predictor_: Predictor
    background_: Background | None
    _fitted_predictor: Callable[[], Predictor]
    to_saved: Callable[[], SavedModel]

    def explain(self, X: Any, background: Any = None, *, offset: Any = None) -> Explanation:
        """Split each row's prediction among the input columns, by their interventional Shapley values.

        The values are on the link's scale: the prediction, its logarithm, the log odds or the class scores.
        They add up to it exactly. They are exact for the model's additive part, and are sampled to a standard
        error of about 3% for the rest. A row gets the same values in every call.

        Parameters
        ----------
        X : table
            The rows to explain, as `predict` takes them.
        background : table, optional
            The rows to compare with. The default is a summary of the training rows, saved with the model.
        offset : array-like, optional
            As for `predict`. It is added to each row's base value.

        Returns
        -------
        Explanation
            It has `values`, `base_values`, `feature_names` and `to_shap()`.

        Examples
        --------
        >>> import numpy as np
        >>> from normnet import NormNetRegressor
        >>> X = np.random.default_rng(0).normal(size=(100, 3))
        >>> model = NormNetRegressor(alpha=0.01, hidden=()).fit(X, 2 * X[:, 0])
        >>> e = model.explain(X)
        >>> np.allclose(e.base_values + e.values.sum(axis=1), model.predict(X))
        True
        """
        predictor, names = self._fitted_predictor(), getattr(self, "feature_names_in_", None)
        if background is None:
            background = getattr(self, "background_", None)
        return explain(predictor, X, background, offset=offset, feature_names=names)

    def interactions(
        self, X: Any, top: int = 10, *, sample_weight: Any = None, offset: Any = None
    ) -> list[Interaction]:
        """Rank the pairs of columns by how much the effect of one depends on the other.

        Parameters
        ----------
        X : table
            Typical rows, such as the training rows.
        top : int, default 10
            The most pairs to return.
        sample_weight : array-like, optional
        offset : array-like, optional
            As for `predict`. It changes no interaction, since it only adds to the scores.

        Returns
        -------
        list of Interaction
            Each is (`first`, `second`, `strength`), the strongest first. The strength is the standard
            deviation of the part of the score that needs both columns. An additive model gives an empty list.

        Examples
        --------
        >>> import numpy as np
        >>> from normnet import NormNetRegressor
        >>> X = np.random.default_rng(0).normal(size=(100, 3))
        >>> NormNetRegressor(alpha=0.01, hidden=()).fit(X, X[:, 0]).interactions(X)
        []
        """
        predictor, table = self._fitted_predictor(), Table.of(X)
        if offset is not None:
            predictor.read_offset(offset, table.shape[0])
        return interactions(predictor, table, top, sample_weight=sample_weight)

    def effects(
        self,
        X: Any,
        y: Any,
        *,
        at: Any = None,
        reference: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        level: float = 0.95,
    ) -> EffectTable:
        """Estimate each column's effect against a reference value, with confidence intervals.

        The effects are fitted again from these rows, without the model's shrinkage, so a column that the
        model dropped gets its interval too. For a linear model with `alpha=0` they are the textbook ones.

        Parameters
        ----------
        X, y : table and array-like
            The training rows, or others like them.
        at : dict, optional
            The values to show, by column. The default is every level, or a few round numbers.
        reference : dict, optional
            The value to compare with, by column. The default is the commonest level, or the median.
        sample_weight, groups, offset : array-like, optional
            As for `fit`. With groups, the intervals count them as the independent units.
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        EffectTable
            Its `rows` are on the link's scale. It prints as odds, rate or hazard ratios where it can.

        Examples
        --------
        >>> import numpy as np
        >>> from normnet import NormNetRegressor
        >>> X, y = {"arm": ["a", "a", "a", "b", "b"]}, [1, 2, 3, 6, 8]
        >>> model = NormNetRegressor(alpha=0, hidden=(), knots=False).fit(X, y)
        >>> np.round(model.effects(X, y).rows[1][3:], 2).tolist()
        [5.0, 1.65, 8.35]
        """
        rows = LabelledRows.of(X, y, sample_weight, groups, offset)
        return effects(self.to_saved(), rows, at, reference, level)

    def _repr_html_inner(self) -> str:
        """HTML for a notebook: a fitted model's summary, or else scikit-learn's view of the parameters."""
        if "predictor_" not in vars(self):
            return estimator_html_repr(self)
        from normnet.report.notebook import notebook_summary

        return notebook_summary(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if get_config()["display"] == "diagram":
            bundle["text/html"] = self._repr_html_inner()
        return bundle
