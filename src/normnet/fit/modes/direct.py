"""One network, trained on the real targets at the plan's alpha, and the models that follow from it."""

import numpy as np

from normnet.fit import policy, survival
from normnet.fit.data import Data
from normnet.fit.members import Inputs, NetworkMember
from normnet.fit.parts import with_margins
from normnet.fit.plan import Plan
from normnet.fit.student.distil import Step, steps_of
from normnet.fit.student.pruning import trim
from normnet.fit.student.student import Student
from normnet.fit.training import Training
from normnet.solver.minimise import minimise


def train_directly(data: Data, plan: Plan) -> tuple[Data, list[Step], float | None]:
    """The rows as they were fitted, the models, and an exact one's distance from stationary."""
    settings = data.settings
    data, training, stationarity = _fitted(data, plan)
    if settings.alphas is not None and not settings.max_weights:
        return data, _along_grid(training, settings.alphas, plan.alpha), stationarity
    first = Step(with_margins(data, training.part(), []), plan.alpha, 0.0)
    student = Student.of_real_targets(data, training)
    steps = list(steps_of(student, policy.RELAXED_ALPHA * plan.alpha))
    steps = [x._replace(alpha=x.alpha / policy.RELAXED_ALPHA) for x in steps]
    steps[0] = first if settings.exact else steps[0]._replace(alpha=plan.alpha)
    return data, steps[:1] if settings.alphas is not None else steps, stationarity


def trained(data: Data, columns: np.ndarray, network: NetworkMember) -> Training:
    """The network at its alpha, without the weights that only the noise of minibatches keeps alive."""
    is_wide = len(columns) > policy.NETWORK_COLUMNS and network.hidden
    inputs = Inputs.of([data], [columns])[0] if is_wide else Inputs(data, columns, None)
    training = network.finished(data, network.start(inputs, data.settings.rng("network")), network.alpha)
    if not network.sparse:
        training.settle()
        loss = training.trainer.evaluate(cap=policy.CHECKED_ROWS)[0]
        trim(
            Student.of_real_targets(data, training), network.alpha, policy.TRIMMED * policy.ALIKE_LOSS * loss
        )
    if data.settings.training.get("relaxed"):
        training.train(policy.RELAXED_ALPHA * network.alpha, policy.MENDING_STEPS, hold=0.2, rate=0.4)
    return training


def _fitted(data: Data, plan: Plan) -> tuple[Data, Training, float | None]:
    network, every = plan.network, np.arange(len(data.weights))
    if not isinstance(data, survival.SurvivalData):
        return (
            (data, *_solved(data, plan))
            if data.settings.exact
            else (data, trained(data, plan.columns, network), None)
        )
    if data.settings.exact and data.settings.architecture == "plain" and not network.hidden:  # convex
        start = network.start(Inputs(data, plan.columns, None), data.settings.rng("network"))
        return data, *survival.solved(data, survival.with_spreads(start), plan.alpha)

    def fit(own: Data) -> tuple[Training, np.ndarray]:
        training = _solved(own, plan)[0] if own.settings.exact else trained(own, plan.columns, network)
        return training, training.outputs(every)

    data, training = survival.settled(data, fit)
    return (
        (data, *survival.solved(data, training, plan.alpha))
        if data.settings.exact
        else (data, training, None)
    )


def _solved(data: Data, plan: Plan) -> tuple[Training, float]:
    settings, rng = data.settings, data.settings.rng("network")
    start = plan.network.start(Inputs(data, plan.columns, None), rng)
    problem, shape, steps = start.trainer.problem, start.trainer.shape, settings.training.get("steps")
    found = minimise(problem, shape, plan.alpha, settings.seed, steps=steps, n_jobs=settings.n_jobs)
    solved = Training.start(
        start.design, problem, shape, policy.steps(data), rng, found.network, settings.standardize
    )
    return solved, found.stationarity


def _along_grid(training: Training, alphas: np.ndarray, chosen: float) -> list[Step]:
    """The network at the chosen alpha, and short warm starts from it to the others, in both directions."""
    steps = {chosen: Step(training.part(), chosen, 0.0)}
    for side in (alphas[alphas < chosen][::-1], alphas[alphas > chosen]):
        other = training.copy()
        for alpha in side:
            other.train(alpha, policy.NEXT_ALPHA_STEPS, rate=0.5)
            other.settle()
            steps[alpha] = Step(other.part(), alpha, 0.0)
    return [steps[alpha] for alpha in sorted(steps)]
