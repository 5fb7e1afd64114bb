"""The results on free text: three seeds, with 20 test abstracts each."""

from itertools import product
from pathlib import Path

import pandas as pd
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.text.stages import BROUGHT, PEERS, Seed, kept
from monosem.classifier.quality import logistic_probabilities
from monosem.cohorts.load import load_study
from monosem.cohorts.study import UNITS
from monosem.core.game import faithfulness
from monosem.settings import RecordSettings

METHODS = ["presence", "feo", "plain", "integrated_gradients", *PEERS]


def roc_aucs(seeds):
    """On all test abstracts."""
    train, test = (seeds[0].cohort.part(name) for name in ("train", "test"))
    found = {"TF-IDF": kept("tf-idf", lambda: logistic_probabilities(train, test))}
    found |= {f"encoder, seed {seed.seed}": seed.probabilities() for seed in seeds}
    return pd.Series({name: roc_auc_score(test.targets(), p[:, 1]) for name, p in found.items()})


def each_abstract(seed, method):
    """A method's faithfulness in each game and, where experts marked some, its precision."""
    scores, people = seed.scores(method)[1], seed.people
    predicted = pd.Series(seed.probabilities().argmax(1), seed.cohort.part("test").labels.index)
    rows = {person: {} for person in people.labels.index}
    for game, unit in product(("deleted", "masked"), UNITS):
        for n, (row, asked) in enumerate(zip(rows.values(), seed.drops(game, unit), strict=True)):
            phi = torch.tensor(scores[f"{unit}/{n}"]).float()
            row[f"{unit}s {game}"] = float(faithfulness(phi, *asked))
    for n, (person, record) in enumerate(zip(rows, people.records(), strict=True)):
        if passages := people.evidence[person]:
            sentences = record.by("sentence").cell_offsets()
            marked = [any(a < end and start < b for a, b in passages) for start, end in sentences]
            precision = average_precision_score(marked, scores[f"sentence/{n}"])
            rows[person]["precision"] = precision
            rows[person]["precision if right"] = precision if predicted[person] else torch.nan
            rows[person]["chance precision"] = sum(marked) / len(marked)
    return pd.DataFrame.from_dict(rows, orient="index")


def show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def show_means(title, found, first):
    """`found` has a row for each method, seed and abstract. Differences are paired."""
    by_method = found.groupby(level=0, sort=False)
    show(title, by_method.mean())
    show("Abstracts on which it is defined", by_method.count())
    show("By seed", found.groupby(level=[0, 1], sort=False).mean())
    gaps = pd.concat({method: own.droplevel(0) - found.loc[first] for method, own in by_method})
    show(f"Standard error of the gap to {first}", gaps.groupby(level=0, sort=False).sem())


def main(data=None):
    """`data` is the corpus's folder or archive. Without it, the corpus is downloaded."""
    study = load_study("hallmarks", data and Path(data), RecordSettings(), 0)
    seeds = [Seed(study.cohort("binary", "iid", 0), seed) for seed in range(3)]
    show("ROC-AUC", roc_aucs(seeds))

    found = {(m, seed.seed): each_abstract(seed, m) for m in METHODS for seed in seeds}
    show_means("Faithfulness, and average precision", pd.concat(found), "presence")
    seconds = pd.DataFrame({m: [seed.scores(m)[0] for seed in seeds] for m in METHODS}).mean()
    ratios = seconds / seconds["presence"]
    show("Cost of an abstract", pd.DataFrame({"CPU seconds": seconds, "times presence": ratios}))
    fits = pd.DataFrame({unit: [seed.feo(unit)[0] for seed in seeds] for unit in UNITS})
    show("CPU seconds to fit FEO", fits.mean())

    brought = {
        (method, seed.seed): pd.DataFrame({name: seed.brought(name)[:, n] for name in BROUGHT})
        for n, method in enumerate(["presence", "plain", "integrated_gradients"])
        for seed in seeds
    }
    show_means("Faithfulness on others' classifiers", pd.concat(brought), "presence")

    jobs = [("predict", "1000"), ("explain", "1000"), ("explain", "250")]
    costs = {job: seeds[0].cost(*job) for job in jobs}
    show("Many notes", pd.DataFrame(costs, ["CPU seconds", "peak MB"]).T)
