"""The estimator for censored times."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from sklearn.utils import Tags

from normnet import checks
from normnet.certify.sample import NOT_FOR_SURVIVAL
from normnet.estimators.base import NormNet
from normnet.estimators.docstrings import with_shared_docs
from normnet.model import Baseline, LabelledRows, Table
from normnet.model.families import Cox
from normnet.model.survival import Concordance, RiskSets, Strata, read_outcomes


@dataclass(frozen=True, eq=False)
class SurvivalFunction:
    """One row's curve, which is called with times. Like scikit-survival's, it steps to `y` at `x`."""

    baseline: Baseline
    score: float
    stratum: int

    def __call__(self, times: Any) -> Any:
        curve = self.baseline.survival(np.array([self.score]), np.ravel(times), self.stratum)
        return curve.reshape(np.shape(times))[()]

    @property
    def x(self) -> np.ndarray:
        return self.baseline.times[self.baseline.steps(self.stratum)]

    @property
    def y(self) -> np.ndarray:
        return self(self.x)


@with_shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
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
    True or 1 where it happened, and False or 0 where the row was censored. With a field "entry", a row is
    at risk only after that time. So a subject whose columns change has a row for each spell, which `groups`
    ties together. A splitter in `cv` is given the events as its y, and a constraint of 1 lets the hazard only
    rise. After fitting, `predictor_.baseline` is the cumulative hazard, with Efron's ties.

    Parameters
    ----------
    alpha : {"cv", "noise"} or float, default "cv"
        The penalty's strength. "cv" validates a large teacher, and trains the network on that teacher's
        scores. The others train on y itself, and "noise" sets alpha at the estimated effective noise.
    strata : column or list of columns, optional
        Each label, or combination of labels, gets a baseline of its own. These columns are no inputs of the
        network, and rows are compared only within a stratum.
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

    strata: Any = None

    @property
    def unique_times_(self) -> np.ndarray:
        """The increasing times at which any of the survival curves steps down."""
        return np.unique(self._baseline().times)

    def predict_survival(self, X: Any, times: Any, offset: Any = None, *, given: Any = None) -> np.ndarray:
        """Return the chance that each row has had no event by each of the times.

        Parameters
        ----------
        X : table
            With strata, it needs their columns too.
        times : array-like
            In the units of the training times. After the last training event the curves stay level, since
            the rows say nothing of later hazards.
        offset : array-like, optional
            The rows' offsets, if the model was fitted with one.
        given : float or array-like of shape (rows,), optional
            A time that each row is known to have reached without the event. The curves are 1 until then.
            `times` still count from 0, and not from this time.

        Returns
        -------
        ndarray of shape (rows, len(times))
        """
        if np.ndim(times) > 1:
            raise ValueError(f"times must be a list of numbers, not shape {np.shape(times)}")
        scores, strata = self._scores_and_strata(X, offset)
        return self._baseline().survival(scores, times, strata, given)

    def predict_survival_function(self, X: Any, return_array: bool = False, offset: Any = None) -> np.ndarray:
        """Return each row's survival curve, as scikit-survival's estimators do and its scorers expect.

        Parameters
        ----------
        X, offset
            As for `predict_survival`.
        return_array : bool, default False
            Whether to return the curves' values at `unique_times_`.

        Returns
        -------
        ndarray of shape (rows,) or (rows, len(unique_times_))
            Functions of time, each with its steps' times as `x` and its values there as `y`; or the values.
        """
        if return_array:
            return self.predict_survival(X, self.unique_times_, offset=offset)
        scores, strata = self._scores_and_strata(X, offset)
        rows = np.broadcast(scores, 0 if strata is None else strata)
        return np.fromiter((SurvivalFunction(self._baseline(), *row) for row in rows), object, len(scores))

    def predict_time(
        self, X: Any, quantile: float = 0.5, offset: Any = None, *, given: Any = None
    ) -> np.ndarray:
        """Return each row's median time to the event, or another quantile of that time.

        Parameters
        ----------
        X, offset, given
            As for `predict_survival`.
        quantile : float, default 0.5
            The chance that the event has happened by the returned time.

        Returns
        -------
        ndarray of shape (rows,)
            The first time at which the curve is at most 1 - quantile. It is infinite if that is later than
            the last training event.
        """
        if not checks.check_number("quantile", quantile, strict=True) < 1:
            raise ValueError(f"quantile must be between 0 and 1, not {quantile!r}")
        scores, strata = self._scores_and_strata(X, offset)
        return self._baseline().quantile(scores, quantile, strata, given)

    def predict_restricted_mean(
        self, X: Any, horizon: float, offset: Any = None, *, given: Any = None
    ) -> np.ndarray:
        """Return each row's restricted mean survival time: the area under its curve up to a horizon.

        Parameters
        ----------
        X, offset, given
            As for `predict_survival`.
        horizon : float
            The time at which counting stops. Choose one that the training rows were followed to.

        Returns
        -------
        ndarray of shape (rows,)
            The expected value of the time to the event or the horizon, whichever is first.
        """
        scores, strata = self._scores_and_strata(X, offset)
        return self._baseline().restricted_mean(
            scores, checks.check_number("horizon", horizon), strata, given
        )

    def _baseline(self) -> Baseline:
        if (baseline := self._fitted_predictor().baseline) is None:
            raise ValueError("this model's predictor_ has no baseline hazard, so it gives no survival curves")
        return baseline

    def _scores_and_strata(
        self, X: Any, offset: Any, allow_new: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return self.predict(X, offset=offset), self._fitted_predictor().read_strata(X, allow_new=allow_new)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return Harrell's concordance: how often, of two rows, the one with the higher hazard fails first.

        Parameters
        ----------
        X, y : table and survival target
            A pair counts if one row has its event while the other is at risk in the same stratum.
        sample_weight : array-like, optional
            A pair counts as the product of its rows' weights.
        offset : array-like, optional
            The rows' offsets, if the model was fitted with one.

        Returns
        -------
        float
            0.5 is guessing, and 1 is a perfect ranking.
        """
        self._check_offset_was_routed(offset)
        scores, strata = self._scores_and_strata(X, offset, allow_new=True)
        outcomes = _one_per_row(y, len(scores), strata)
        concordance = Concordance(outcomes, scores)(checks.check_weights(sample_weight, len(scores)))
        if np.isnan(concordance):
            raise ValueError("concordance is undefined: no row has an event while another is still at risk")
        return concordance

    def predict_interval(self, X: Any, *arguments: Any, **options: Any) -> NoReturn:
        """Raise `ValueError`, since censored times give no valid interval. See `predict_survival`."""
        raise ValueError(NOT_FOR_SURVIVAL)

    def _read_target(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, None, np.ndarray]:
        return _one_per_row(y, len(weights)), None, np.ones(len(weights))

    def _read_rows(self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any) -> LabelledRows:
        rows = super()._read_rows(X, y, sample_weight, groups, offset)
        if places := _strata_places(self.strata, rows.table):
            strata = Strata.learn(rows.table, places)
            seen = np.unique(strata.find(rows.table, places)[rows.row_weights > 0])  # weight 0 removes a row
            strata = replace(strata, codes=strata.codes[seen])
            rows = replace(
                rows, y=read_outcomes(y, strata.find(rows.table, places, allow_new=True)), strata=strata
            )
        counted = 1.0 * (rows.row_weights > 0)
        risk_sets = RiskSets(rows.y, counted)
        if not len(risk_sets.times):
            raise ValueError("y has no events: every row (of positive weight) is censored")
        if (risk_sets.at_risk(counted) == risk_sets.event_weights).all():
            where = " in its stratum" if places else ""
            raise ValueError(
                f"y has no order to learn: not one sample has its event with another still at risk{where}"
            )
        return rows

    def _family(self) -> Cox:
        self._refuse_theory()
        return Cox()

    def _splits(self, cv: Any, target: np.ndarray, groups: Any) -> Any:
        return super()._splits(cv, target[:, 1], groups)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _strata_places(strata: Any, table: Table) -> list[int]:
    from normnet.estimators.columns import Names

    keys = [] if strata is None else [strata] if np.ndim(strata) == 0 else strata
    if len(keys) > table.shape[1]:
        raise ValueError("strata takes the names or positions of columns of X, and not a label for each row")
    return sorted({Names(table).find("strata", key) for key in keys})


def _one_per_row(y: Any, n_rows: int, strata: np.ndarray | None = None) -> np.ndarray:
    outcomes = read_outcomes(y, strata)
    if len(outcomes) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(outcomes)}")
    return outcomes
