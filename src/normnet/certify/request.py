"""What every kind of certificate starts from, and how its findings become a `Certificate`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from normnet.certify.certificate import Certificate, figure
from normnet.certify.loss import BoundedLoss, losses_of
from normnet.certify.sample import Sample
from normnet.certify.training import hash_sample, spread
from normnet.model import Predictor


@dataclass(frozen=True, eq=False)
class Request:
    """The checked arguments of one call to `certify`."""

    predictor: Predictor
    sample: Sample
    loss: BoundedLoss
    delta: float
    candidates: int

    @property
    def risk(self) -> float:
        """The chance of failure left for this one of the `candidates`."""
        return self.delta / self.candidates

    @property
    def units(self) -> str:
        return "rows" if self.sample.groups is None else "groups"

    def respond(self, predictor: Predictor) -> np.ndarray:
        return predictor.response(predictor.scores(predictor.read(self.sample.table)))

    def errors(self, predictor: Predictor) -> np.ndarray:
        return self.loss.errors(self.respond(predictor), self.sample.y)

    def certificate(
        self,
        method: str,
        bound: float,
        model: Predictor,
        errors: np.ndarray,
        assumptions: list[str],
        **details: Any,
    ) -> Certificate:
        """`errors` are `model`'s on the sample; `assumptions` are those special to the method."""
        sample, loss = self.sample, self.loss
        with np.errstate(over="ignore"):
            plain = sample.mean(errors**2)
        return Certificate(
            bound=min(1.0, float(bound)),
            empirical=sample.mean(losses_of(errors)),
            baseline=loss.of_best_constant(sample),
            model=model,
            method=method,
            loss=loss,
            delta=self.delta,
            n_rows=sample.n_rows,
            n_groups=sample.n_groups,
            plain_error=plain if loss.kind == "error" else loss.scale * plain**0.5,
            capped_share=np.count_nonzero(errors >= 1) / len(errors) if loss.kind == "capped" else 0.0,
            assumptions=(self._independence(), *self._range(), *assumptions),
            **details,
        )

    def repeats(self) -> list[str]:
        """An assumption about the rows that equal another. Only the user knows whether they were copied."""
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

    def _range(self) -> list[str]:
        if self.loss.y_range is None:
            return []
        low, high = (figure(end, 6) for end in self.loss.y_range)
        return [f"y always lies from {low} to {high}; if not, the bound is about y clipped to that range."]
