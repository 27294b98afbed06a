"""What every kind of certificate starts from, and how its findings become a `Certificate`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from normnet.certify.certificate import Certificate, figure
from normnet.certify.inequalities import occam_bound
from normnet.certify.loss import BoundedLoss, constant_response, losses_of
from normnet.certify.training import hash_sample, spread
from normnet.certify.weighted import weighted_occam_bound
from normnet.model import LabelledRows, Predictor
from normnet.model.labelled import group_means


@dataclass(frozen=True, eq=False)
class Request:
    """The checked arguments of one call to `certify`."""

    predictor: Predictor
    sample: LabelledRows
    loss: BoundedLoss
    delta: float
    candidates: int
    max_weight: float | None = None  # the declared largest weight, if the sample has weights
    offset: Any = None

    @property
    def risk(self) -> float:
        """The chance of failure left for this one of the `candidates`."""
        return self.delta / self.candidates

    @property
    def units(self) -> str:
        return "rows" if self.sample.groups is None else "groups"

    @cached_property
    def unit_weights(self) -> np.ndarray:
        """Each unit's mean sample weight, as a share of `max_weight`."""
        sample = self.sample
        assert sample.weights is not None
        assert self.max_weight is not None
        weights = sample.weights / self.max_weight
        return weights if sample.groups is None else group_means(weights, sample.groups)

    def occam_bound(self, observed: float, bits: float) -> float:
        """Return Occam's bound for a code word of so many bits with this mean loss on the sample."""
        n = self.sample.n_units
        if self.max_weight is None:
            return occam_bound(observed, n, bits, self.risk)
        return weighted_occam_bound(observed, float(self.unit_weights.mean()), n, bits, self.risk)

    def respond(self, predictor: Predictor) -> np.ndarray:
        """Return a predictor's predictions or probabilities on the sample."""
        return predictor.response(predictor.scores(predictor.read(self.sample.table), self.offset))

    def errors(self, predictor: Predictor) -> np.ndarray:
        """Return a predictor's errors on the sample, in units of the loss's scale."""
        return self.loss.errors(self.respond(predictor), self.sample.y)

    @cached_property
    def constant_errors(self) -> np.ndarray:
        """The `errors` of a constant that is fitted to the sample, with the same loss and offsets."""
        return self.loss.errors(constant_response(self.predictor, self.sample, self.offset), self.sample.y)

    def certificate(
        self,
        method: str,
        bound: float,
        model: Predictor,
        errors: np.ndarray,
        assumptions: list[str],
        **details: Any,
    ) -> Certificate:
        """Return the certificate of `model`, from its `errors` and the method's own `assumptions`."""
        sample, loss = self.sample, self.loss
        with np.errstate(over="ignore"):
            plain = sample.mean(errors**2)
        return Certificate(
            bound=min(1.0, float(bound)),
            empirical=sample.mean(losses_of(errors)),
            baseline=sample.mean(losses_of(self.constant_errors)),
            model=model,
            method=method,
            loss=loss,
            delta=self.delta,
            n_rows=sample.n_rows,
            n_groups=sample.n_groups,
            plain_error=loss.in_units(plain),
            capped_share=float(np.mean(errors >= 1)) if loss.kind in ("capped", "fitted") else 0.0,
            assumptions=(self._independence(), *self._range(), *self._weights(), *assumptions),
            max_weight=self.max_weight,
            **details,
        )

    def repeats(self) -> list[str]:
        """Return the assumption that repeated rows are not copies, if 1% or more of the rows repeat."""
        hashes = hash_sample(self.predictor, spread(self.predictor.columns), self.sample)
        share = 1 - len(np.unique(hashes)) / len(hashes)
        if share < 0.01 or self.sample.groups is not None:
            return []
        return [
            f"The {share:.0%} of rows that repeat another, in y and the model's columns, do so by chance. "
            "If they are copies, name them with groups=."
        ]

    def _independence(self) -> str:
        units = self.units
        repeats = ", not repeated measurements of a subject" * (self.sample.groups is None)
        return (
            f"The {units} are independent draws from the same source as the new {units}: not ordered in "
            f"time{repeats}, and not oversampled or picked by their outcome."
        )

    def _weights(self) -> list[str]:
        if self.max_weight is None:
            return []
        return [
            f"Each row comes with its own weight, which is never above {figure(self.max_weight, 6)}, a limit "
            "fixed before these rows were seen. The weights were not tuned to these rows, as by raking."
        ]

    def _range(self) -> list[str]:
        if self.loss.y_range is None:
            return []
        low, high = (figure(end, 6) for end in self.loss.y_range)
        return [f"y always lies from {low} to {high}; if not, the bound is about y clipped to that range."]
