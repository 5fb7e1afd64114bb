"""The six methods on one ModernBERT record: 20 steps, 5 samples, and ablation by token."""

import tempfile
from dataclasses import replace

from benchmarks.harness import Measured, Row, measure, timed
from benchmarks.records import (
    MODERNBERT,
    SIX,
    TAIL_ONLY,
    largest_error,
    patient,
    prepare,
    simulated,
)


def ours(folder, names):
    from monosem.attribution import methods

    loaded = patient(folder)
    loaded.trunk(loaded.points)  # to warm up

    def work():
        own = replace(loaded)  # with no pass kept
        x, h = own.points[0], own.states[0]
        site = own.site(h, own.line(x, h), own.target, "position")
        return {n: getattr(methods, n)(site).detach().sum(-1)[0].cpu().numpy() for n in names}

    return timed(work)


def captum(folder, names):
    from benchmarks.whole_model import Whole

    whole = Whole(folder)
    return timed(lambda: {name: whole.scores(name, whole.points).numpy() for name in names})


def rows():
    for people in (simulated(), simulated("full", 30)):
        with tempfile.TemporaryDirectory() as folder:
            tokens = prepare(folder, MODERNBERT, people, neighbours=0)
            # Captum's calls share nothing, so its two parts add up.
            tail, paths = (
                measure(captum, peer=True, folder=folder, names=names)
                for names in (TAIL_ONLY, SIX[len(TAIL_ONLY) :])
            )
            memory = max(tail.memory_mb, paths.memory_mb)
            both = Measured(tail.seconds + paths.seconds, memory, tail.results | paths.results)
            for what, names, theirs, target in [
                ("Six methods", SIX, both, "6"),
                ("The four that need only the tail", TAIL_ONLY, tail, "30"),
            ]:
                own = measure(ours, folder=folder, names=names)
                error = largest_error(own.results, theirs.results)
                work, check = f"{what}, ModernBERT, {tokens} tokens", f"within {error:.0e}"
                yield Row(work, "Captum", own, theirs, target, check, error < 1e-2)
