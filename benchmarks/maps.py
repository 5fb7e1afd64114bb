"""A UMAP of each field: all the fields at once, against umap-learn in a loop."""

import numpy as np

from benchmarks.harness import Row, measure, timed

SIZES = {(24, 20): "", (74, 200): "10×, trustworthiness within 0.02"}
NEIGHBOURS, EPOCHS, REPEATS = 15, 100, 3
A, B = 1.577, 0.895  # of umap-learn's default min_dist


def attributions(fields, patients):
    """Scores that follow a measured value, or jump between a few answers, and vary by person.

    There are no ties, which slow umap-learn and leave trustworthiness undefined.
    """
    draws = np.random.default_rng(7)
    values = draws.normal(size=(patients, fields))
    values[:, ::3] = values[:, ::3].round().clip(-1, 2)
    effects = np.expm1(values * draws.normal(0, 0.6, fields))
    effects = effects * draws.lognormal(0, 0.4, (patients, 1)) + draws.laplace(
        0, 0.03, values.shape
    )
    return (effects - effects.min(0)) / np.ptp(effects, axis=0)


def batched(fields, patients):
    from monosem.optimizers.umap import umap_layouts

    x = attributions(fields, patients)
    seconds, layouts = timed(lambda: umap_layouts(x, NEIGHBOURS, EPOCHS, seed=0), REPEATS)
    return seconds, {"layouts": layouts.swapaxes(0, 1)}


def looped(fields, patients):
    from umap import UMAP

    def fit(x):
        # The same start and curve as monosem's, which spares umap-learn two solvers.
        start = np.cos(np.pi * np.outer(x.argsort().argsort() / (patients - 1), [1, 2]))
        options = {"init": start, "random_state": 0, "n_jobs": 1, "compatibility_layout": True}
        model = UMAP(NEIGHBOURS, n_epochs=EPOCHS, a=A, b=B, **options)
        return model.fit(x[:, None], ensure_all_finite=False)

    columns = attributions(fields, patients).T
    fit(columns[0])  # compiles
    seconds, models = timed(lambda: [fit(x) for x in columns], REPEATS)
    return seconds, {
        "layouts": np.stack([model.embedding_ for model in models]),
        "graphs": np.stack([model.graph_.toarray() for model in models]),
    }


def cross_entropy(layouts, graphs):
    """UMAP's loss for each patient, on umap-learn's own graphs."""
    squared = np.square(layouts[:, :, None] - layouts[:, None]).sum(-1) + 1e-3
    q = 1 / (1 + A * squared**B)
    return -np.triu(graphs * np.log(q) + (1 - graphs) * np.log1p(-q), 1).sum(-1).mean()


def rows():
    from sklearn.manifold import trustworthiness

    for (fields, patients), target in SIZES.items():
        ours = measure(batched, fields=fields, patients=patients)
        theirs = measure(looped, peer=True, fields=fields, patients=patients)
        columns = attributions(fields, patients).T[..., None]
        both = [side.results["layouts"] for side in (ours, theirs)]
        trust = [np.mean(list(map(trustworthiness, columns, layouts))) for layouts in both]
        loss = [cross_entropy(u, theirs.results["graphs"]) for u in both]
        yield Row(
            f"UMAP, {fields} fields × {patients} patients",
            "umap-learn in a loop, compiled",
            ours,
            theirs,
            target,
            "trustworthiness {:.3f} against {:.3f}, cross-entropy {:.2f} against {:.2f}".format(
                *trust, *loss
            ),
            trust[0] > trust[1] - 0.02 and loss[0] < 1.1 * loss[1],
        )
