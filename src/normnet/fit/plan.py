"""What tuning decided. With the seed, it fixes the model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from normnet.fit.data import Data
from normnet.fit.members import AdditiveMember, Member, NetworkMember
from normnet.fit.validation import Validation


class Validated(NamedTuple):
    """What validation leaves for the path: the scores of the held-out rows, and the folds' own columns."""

    validation: Validation
    scores: np.ndarray  # the teacher's, or the one network's
    along_grid: list[np.ndarray]  # that network's at each alpha
    fold_columns: list[list[np.ndarray]]  # for each fold, the columns that it chose for each member


class Term(NamedTuple):
    """A member, and the plan's columns that it reads if those are not all."""

    member: Member
    columns: tuple[int, ...] | None = None


def terms_of(members: list[Member], columns: list[np.ndarray]) -> tuple[np.ndarray, tuple[Term, ...]]:
    """All the columns of these members, and each one's term."""
    every = np.unique(np.concatenate([np.zeros(0, np.int64), *columns]))
    own = [tuple(x.tolist()) if len(x) < len(every) else None for x in columns]
    return every, tuple(map(Term, members, own))


@dataclass(frozen=True, eq=False)
class Plan:
    """The columns, and either a teacher's members or one network that is trained on the real targets."""

    columns: np.ndarray
    terms: tuple[Term, ...]
    alpha: float  # the student's at the start, or that one network's
    price: float = 0.0  # the loss that a student's weight must be worth
    tolerance: float = 0.0  # the most loss that the model may give up for being smaller than the best student
    shift: tuple[float, ...] = (0.0,)  # added to a teacher's scores
    validated: Validated | None = None

    @classmethod
    def of_network(cls, columns: np.ndarray, network: NetworkMember) -> "Plan":
        return cls(columns, (Term(network),), network.alpha)

    @property
    def members(self) -> list[Member]:
        return [term.member for term in self.terms]

    @property
    def network(self) -> NetworkMember:
        (network,) = self.members
        assert isinstance(network, NetworkMember)
        return network

    @property
    def is_additive(self) -> bool:
        return all(isinstance(x, AdditiveMember) for x in self.members)

    @property
    def additive_share(self) -> float:
        """The additive model's weight in the teacher, by itself and under boosted networks."""
        return sum(
            x.weight for x in self.members if isinstance(x, AdditiveMember) or getattr(x, "boosted", False)
        )

    @property
    def smooth_share(self) -> float:
        """The share of the teacher that is networks without knots."""
        smooth = (
            x.weight for x in self.members if isinstance(x, NetworkMember) and not (x.knots or x.boosted)
        )
        return sum(smooth) / sum(x.weight for x in self.members)

    def parameters(self, data: Data, point: int | None) -> dict[str, Any]:
        """The estimator's parameters that repeat this plan, and any `point` that replaces its choice."""
        settings, training = data.settings, {**data.settings.training, "seed": data.settings.seed}
        if point is not None:
            training["point"] = point
        hidden, knots = ("auto" if x is None else x for x in (settings.hidden, settings.knots))
        if settings.teaches:
            teacher = [{"kind": x.kind, **vars(x), "columns": columns} for x, columns in self.terms]
            training |= {
                "teacher": teacher,
                "price": self.price,
                "tolerance": self.tolerance,
                "shift": self.shift,
            }
        else:
            hidden, knots = self.network.hidden, self.network.knots
            training |= {} if settings.exact else {"steps": self.network.steps, "sparse": self.network.sparse}
        selection = "all" if len(self.columns) == len(data.usable) else tuple(self.columns.tolist())
        return {
            "alpha": "theory"
            if settings.alpha == "theory"
            else self.alpha,  # "theory" also stands for a scaling
            "hidden": hidden,
            "knots": knots,
            "selection": False if settings.exact else selection,
            "effort": settings.effort,
            "training": training,
        }
