"""A finished run with receipts, made in a second from models that are handed in."""

import pandas as pd
import torch

from monosem.core.files import atomic, file_hash
from monosem.optimizers.feo import FEO
from monosem.report.spreadsheet import to_csv
from monosem.run.manifest import Manifest, Receipt
from monosem.run.records import DESCRIPTION, describe, people_frame, trial_file
from monosem.settings import load_settings


def random_feo(fields, units, features, classes=2):
    """Untrained, which costs what a trained one does."""
    feo = FEO(fields, units, classes, 16, 4).requires_grad_(False)
    feo.kept = torch.rand(fields, features).argsort(1)[:, :units]
    feo.odds_centre, feo.mean_code = torch.randn(classes), 0.1 * torch.randn(fields, classes, 4)
    return feo


def write_run(folder, study, models, faithfulness, scale="smoke"):
    """`models` is keyed by task, kind and group, and `faithfulness` by method and route."""
    manifest = Manifest(
        cohort="study.yml",
        data_folder=None,
        scale=scale,
        settings=load_settings(scale, ()).model_dump(mode="json"),
        seeds=[0],
        versions={},
        inputs={},
    )

    def notebook(name, section, writers):
        for file, writer in writers.items():
            with atomic(folder / file) as draft:
                draft.write_bytes(writer.encode()) if isinstance(writer, str) else writer(draft)
        manifest.notebooks[name] = Receipt(
            settings={section: manifest.setting(section)},
            reads={
                f: h for earlier in manifest.notebooks.values() for f, h in earlier.writes.items()
            },
            writes={file: file_hash(folder / file) for file in writers},
            code="",
            versions={},
            seconds=0,
        )

    records = {f"records/{s}.parquet": people_frame(c).to_parquet for s, c in study.cohorts.items()}
    notebook("records", "cohort", records | {DESCRIPTION: describe(study)})
    files = {trial_file(0, task, *key): model.save for (task, *key), model in models.items()}
    notebook("models", "classifier", files)
    rows = [(0, t, *key, "faithfulness", v) for t in study.tasks for key, v in faithfulness.items()]
    scores = pd.DataFrame(rows, columns=["seed", "task", "method", "route", "metric", "value"])
    features = range(len(models["binary", "sae", "model"].decoder))
    names = pd.DataFrame({"feature": features, "name": [f"<name {f}>" for f in features]})
    tables = {"tables/validation_scores.csv": to_csv(scores), "tables/features.csv": to_csv(names)}
    notebook("tables", "feo", tables)
    manifest.save(folder)
    return folder
