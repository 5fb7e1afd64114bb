"""Ten times the work, against the usual size. Here a ratio of 10 is linear, and lower is better."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, measure, timed
from benchmarks.records import MINILM, SEED, SIX, simulated


def explaining(patients, neighbours):

    from monosem.attribution import methods
    from monosem.attribution.explaining import explain
    from monosem.attribution.patient import fit_reference
    from monosem.classifier.model import Classifier
    from monosem.sae.model import TopK
    from monosem.settings import AttributionSettings

    people, settings = simulated(), AttributionSettings(neighbours=neighbours)
    classifier = Classifier.untrained(MINILM, people, SEED)
    sae = TopK(384, 3072, 32).requires_grad_(False).to(classifier.device)
    reference = fit_reference(classifier, people.part("validation"), settings, SEED)
    six = {name: getattr(methods, name) for name in SIX}
    rest = six, classifier, sae, reference, settings, SEED, ["position", "sae"]

    chosen = people.select(people.labels.index[:patients])
    classifier.logits(people.part("test").records()[:40])  # to warm up
    seconds, found = timed(lambda: explain(chosen, *rest))
    first = found.scores["conductance", "sae"][0, 0, found.field[0] >= 0]
    return seconds, {"first": first.numpy()}


def preparing(people):
    import pandas as pd

    from monosem.cohorts.load import load_study
    from monosem.cohorts.tables.draft import draft_study
    from monosem.settings import RecordSettings

    draws = np.random.default_rng(SEED)
    columns = {"id": [f"p{i}" for i in range(people)], "group": draws.choice(list("abc"), people)}
    columns |= {f"score {i}": draws.normal(50, 10, people).round(1) for i in range(15)}
    columns |= {f"habit {i}": draws.choice(["yes", "no", ""], people) for i in range(10)}
    with tempfile.TemporaryDirectory() as folder:
        table, study = Path(folder, "table.csv"), Path(folder, "study.yml")
        pd.DataFrame(columns).to_csv(table, index=False)
        study.write_text(draft_study(table, "group", "id"))
        seconds, records = timed(
            lambda: load_study(str(study), None, RecordSettings(), SEED).cohorts["iid"].records()
        )
    return seconds, {"records": len(records)}


def rows():
    usual = measure(explaining, patients=2, neighbours=4)
    for against, sizes in {"20 patients": (20, 4), "40 neighbours": (2, 40)}.items():
        large = measure(explaining, patients=sizes[0], neighbours=sizes[1])
        same = np.allclose(usual.results["first"], large.results["first"], rtol=1e-3, atol=1e-6)
        work, check = "Explaining 2 patients with 4 neighbours", "the first patient's scores agree"
        yield Row(work, against, usual, large, "at most 12", check, same)
    usual, large = (measure(preparing, people=people) for people in (3_000, 30_000))
    whole = large.results["records"] == 10 * usual.results["records"] > 0
    work, check = "Preparing a table of 3,000 people", "ten times the records"
    yield Row(work, "30,000 people", usual, large, "at most 12", check, bool(whole))
