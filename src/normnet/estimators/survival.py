"""The estimator for censored times."""

from typing import Any, NoReturn

import numpy as np
from sklearn.utils import Tags

from normnet.certify.sample import NOT_FOR_SURVIVAL
from normnet.estimators.base import NormNet
from normnet.estimators.docstrings import with_shared_docs
from normnet.explain.rows import row_weights
from normnet.model.families import Cox
from normnet.model.survival import Concordance, RiskSets, read_outcomes


@with_shared_docs
class NormNetSurvival(NormNet):
    """Cox's proportional hazards model, with a small sparse network as the log relative hazard.

    A row's hazard at time t is baseline(t) * exp(network(x) + offset). On standardised columns the
    objective is

        -(log partial likelihood, with Efron's ties) / (total weight)  +  alpha * penalty(network)

    so `alpha` is the lambda of glmnet's family "cox". With `knots=0, selection=False` it is minimised to
    convergence. Otherwise the model is tuned, and trained, on the Poisson form of this loss, in which the
    baseline is held fixed between updates; docs/survival.md has the details. `hidden=(), alpha=0` is the
    classical Cox model of the columns as they are.

    The target y is scikit-survival's record array, or a frame or dict with "time" and "event". An event is
    True or 1 where it happened, and False or 0 where the row was censored. A splitter in `cv` is given the
    events as its y, and a constraint of 1 lets the hazard only rise. After fitting, `predictor_.baseline` is
    Breslow's estimate of the cumulative hazard.

    Parameters
    ----------
    alpha : {"cv", "noise"} or float, default "cv"
        The penalty's strength: validated, set at the estimated effective noise, or given.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2))
    >>> death, end = rng.exponential(np.exp(-X[:, 0])), rng.uniform(0, 3, 300)
    >>> y = {"time": np.minimum(death, end), "event": death <= end}
    >>> model = NormNetSurvival(hidden=(), alpha=0).fit(X, y)
    >>> model.score(X, y) > 0.7
    True
    >>> model.predict_survival(X, [0.5, 1, 2]).shape
    (300, 3)
    """

    def __init__(
        self,
        alpha: str | float = "cv",
        *,
        penalty: Any = "path",
        architecture: str = "plain",
        hidden: Any = "auto",
        activation: Any = "relu",
        standardize: bool = True,
        knots: Any = "auto",
        selection: Any = True,
        max_features: int | None = None,
        max_weights: int | None = None,
        feature_groups: Any = None,
        penalty_factor: Any = None,
        monotonic_cst: Any = None,
        alphas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        false_alarm: float = 0.05,
        training: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def predict_survival(self, X: Any, times: Any, offset: Any = None) -> np.ndarray:
        """Return the chance that each row has had no event by each of the times.

        Parameters
        ----------
        X : table
        times : array-like
            In the units of the training times. After the last training event the curves stay level, since
            the rows say nothing of later hazards.
        offset : array-like, optional
            The rows' offsets, if the model was fitted with one.

        Returns
        -------
        ndarray of shape (rows, len(times))
        """
        baseline = self._fitted_predictor().baseline
        if baseline is None:
            raise ValueError("this model's predictor_ has no baseline hazard, so it gives no survival curves")
        return baseline.survival(self.predict(X, offset=offset), times)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return Harrell's concordance: how often, of two rows, the one with the higher hazard fails first.

        Parameters
        ----------
        X, y : table and survival target
        sample_weight : array-like, optional
            A pair counts as the product of its rows' weights.
        offset : array-like, optional
            The rows' offsets, if the model was fitted with one.

        Returns
        -------
        float
            0.5 is guessing, and 1 is a perfect ranking.
        """
        scores = self.predict(X, offset=offset)
        outcomes = _one_per_row(y, len(scores))
        concordance = Concordance(outcomes, scores)(row_weights(sample_weight, len(scores)))
        if np.isnan(concordance):
            raise ValueError("concordance is undefined: no row has an event while another is still at risk")
        return concordance

    def predict_interval(self, X: Any, *arguments: Any, **options: Any) -> NoReturn:
        """Raise `ValueError`, since censored times give no valid interval. See `predict_survival`."""
        raise ValueError(NOT_FOR_SURVIVAL)

    def _read_target(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, None, np.ndarray]:
        outcomes = _one_per_row(y, len(weights))
        risk_sets = RiskSets(outcomes, weights)
        if not len(risk_sets.times):
            raise ValueError("y has no events: every row (of positive weight) is censored")
        at_first = outcomes[(weights > 0) & (outcomes[:, 0] >= risk_sets.times[0])]
        if (at_first == at_first[0]).all():
            raise ValueError(
                "y gives no order to learn: no sample has its event while another is still at risk"
            )
        return outcomes, None, np.ones(len(weights))

    def _family(self) -> Cox:
        alpha = self.get_params()["alpha"]
        if isinstance(alpha, str) and alpha == "theory":
            raise ValueError(
                "alpha='theory' is for regression: the papers' theorems are about the squared loss"
            )
        return Cox()

    def _splits(self, cv: Any, target: np.ndarray, groups: Any) -> Any:
        return super()._splits(cv, target[:, 1], groups)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _one_per_row(y: Any, n_rows: int) -> np.ndarray:
    outcomes = read_outcomes(y)
    if len(outcomes) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(outcomes)}")
    return outcomes
