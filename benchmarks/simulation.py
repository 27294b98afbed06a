"""Default fits of many random tables: how often one is clearly poor, and how often each guarantee fails."""

import sys
from collections import defaultdict

import random_tables as tables
from common import table, with_error

import normnet

FIRST_SEED, COUNT = 10_000, 352  # the tests use seeds below; 88 in a row cross every loss and sampling
PROMISED = {"bound": 0.05, "intervals": 0.1, "sets": 0.1, "discover": 0.1, "noise": 0.05}


def false_share(t):
    """Of `discover`'s list. Gaps, idle rows and an offset would let a column inform without acting."""
    if t.loss == "survival" or t.sampling in ("gaps", "idle rows", "offset"):
        return {}
    found = normnet.discover(**t.rows("train", *t.given), n_jobs=1)
    listed = set(found.clusters[found.support])
    return {"discover": len(listed - set(found.clusters[t.causes])) / max(len(listed), 1)}


def false_alarm(seed):
    """Whether `alpha="noise"` uses any column of this seed's table, once its signal is taken away."""
    return {"noise": float(tables.fit(tables.draw(seed, signal=0), alpha="noise").get_support().any())}


def measure(first=FIRST_SEED, count=COUNT):
    poor, failures = defaultdict(list), defaultdict(list)
    for seed in range(first, first + count):
        t = tables.draw(seed)
        try:
            model = tables.fit(t)
            complaint = tables.complaint(model, t)
            for name, x in (tables.broken_promises(model, t) | false_share(t) | false_alarm(seed)).items():
                failures[name].append(x)
        except Exception as error:  # a crash is a result, and must not end the run
            complaint = repr(error)
        poor[t.loss].append(complaint is not None)
        if complaint:
            print(f"seed {seed} ({t}): {complaint}", flush=True)
    fits = [[loss, len(x), sum(x)] for loss, x in poor.items()]
    rates = [
        [name, len(x), f"{PROMISED[name.split()[0].strip(',')]:.0%}", with_error(x)]
        for name, x in sorted(failures.items())
    ]
    return {
        "random-tables": table(["Target", "Tables", "Clearly poor"], fits),
        "random-guarantees": table(["Guarantee", "Tables", "May fail", "Failed"], rates),
    }


if __name__ == "__main__":
    print(*measure(*map(int, sys.argv[1:])).values(), sep="\n\n")
