"""Explaining new patients by FEO, from DataFrame to DataFrame, against only predicting them.

The models have `laptop`'s sizes. They are untrained, which changes nothing in their cost.
"""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, measure, timed

ROUTES = {"position": "FEO", "sae": "FEO with the SAE"}


def build(folder):
    """A run for each route."""
    from monosem.classifier.model import Classifier
    from monosem.cohorts.load import load_study
    from monosem.sae.model import VARIANTS
    from monosem.settings import load_settings
    from tests.small_run import random_feo, write_run

    settings = load_settings("laptop", ())
    study = load_study("simulated", None, settings.records, 0)
    people = study.cohort("binary", "iid", 0)
    classifier = Classifier.untrained(settings.classifier.encoder, people, 0)
    width, size = classifier.encoder.config.hidden_size, settings.sae
    sae = VARIANTS[size.variant](width, size.expansion * width, size.k)
    for route in ROUTES:
        feo = random_feo(len(people.fields), width, len(sae.decoder) if route == "sae" else width)
        models = {
            ("binary", "classifier", "model"): classifier,
            ("binary", "sae", "model"): sae,
            ("binary", "feo", f"model-{route}"): feo,
        }
        write_run(Path(folder, route), study, models, {("feo", route): 1}, "laptop")
    return 0, {}


def _loaded(run, patients):
    import monosem

    logging.getLogger("monosem").addHandler(logging.NullHandler())  # a few values are unusual
    explainer = monosem.Explainer(run)
    return explainer, explainer.run.study.cohorts["iid"].shuffled(patients, 0)


def explaining(run, patients):
    """Reading the frame, checking ranges, predicting, FEO, and the frame of attributions."""
    explainer, people = _loaded(run, patients)
    explainer.explain(people.values[:20])
    seconds, table = timed(
        lambda: explainer.explain(people.values).attributions, 3 if patients < 1000 else 1
    )
    probability = table.drop_duplicates("id").probability.to_numpy()
    return seconds, {"probability": probability, "attribution": table.attribution.to_numpy()}


def predicting(run, patients):
    """The classifier alone, on records that are already written."""
    explainer, people = _loaded(run, patients)
    records = people.records()
    explainer.classifier.logits(records[:20])
    seconds, logits = timed(
        lambda: explainer.classifier.logits(records), 3 if patients < 1000 else 1
    )
    return seconds, {"probability": logits.softmax(1).amax(1).numpy()}


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        measure(build, folder=folder)
        for patients, routes in ((100, ["sae"]), (1000, ROUTES)):
            theirs = measure(predicting, run=Path(folder, "sae"), patients=patients)
            for route in routes:
                ours = measure(explaining, run=Path(folder, route), patients=patients)
                gap = np.abs(ours.results["probability"] - theirs.results["probability"]).max()
                yield Row(
                    f"{ROUTES[route]}, {patients:,} new patients",
                    "Predicting them",
                    ours,
                    theirs,
                    "At least 0.5" if patients == 1000 else "",
                    f"Probabilities differ by at most {gap:.0e}",
                    gap < 1e-4 and ours.results["attribution"].std() > 0,  # which NaN is not
                )
