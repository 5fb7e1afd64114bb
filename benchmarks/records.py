"""The work that the attribution benchmarks share: a classifier and one record, in a folder."""

import json
from dataclasses import replace
from pathlib import Path

MINILM = "sentence-transformers/paraphrase-MiniLM-L3-v2"
MODERNBERT = "answerdotai/ModernBERT-base"
TAIL_ONLY = ["activation", "gradient_x_activation", "integrated_gradients", "feature_ablation"]
SIX = [*TAIL_ONLY, "conductance", "gradient_shap"]
STEPS, SAMPLES, SEED = 20, 5, 0


def simulated(wording="short", fields=None):
    """The simulated cohort's binary task, with its first few fields."""
    from monosem.cohorts.load import load_study
    from monosem.settings import RecordSettings

    study = load_study("simulated", None, RecordSettings(wording=wording), SEED)
    people = study.cohort("binary", "iid", SEED)
    return replace(people, fields=people.fields[:fields], values=people.values.iloc[:, :fields])


def prepare(folder, encoder, people, neighbours):
    """Save the model and the inputs for both sides, and return the record's length in tokens."""
    import torch
    from safetensors.torch import save_file

    from monosem.attribution.patient import fit_reference
    from monosem.classifier.model import Classifier

    folder = Path(folder)
    classifier = Classifier.untrained(encoder, people, SEED)
    classifier.save(folder / "classifier")
    classifier.encoder.save_pretrained(folder / "encoder")
    save_file(classifier.head.state_dict(), folder / "head")
    (folder / "sizes").write_text(json.dumps({"neighbours": neighbours}))
    tokens = classifier.tokenize(people.part("test").records()[:1])
    reference = fit_reference(classifier, people.part("train"), _settings(folder), SEED)
    save_file({name: t.contiguous() for name, t in vars(tokens).items()}, folder / "tokens")
    save_file({"values": reference.values}, folder / "reference")
    own = patient(folder)
    inputs = {"points": own.points, "starts": own.starts, "target": torch.tensor(own.target)}
    save_file({name: t.contiguous() for name, t in inputs.items()}, folder / "inputs")
    return tokens.ids.shape[1]


def patient(folder):
    """monosem's view of the record."""
    from safetensors.torch import load_file

    from monosem.attribution.patient import Patient, Reference
    from monosem.classifier.model import Classifier
    from monosem.classifier.tokens import Tokens

    classifier, folder = Classifier.load(Path(folder, "classifier")), Path(folder)
    tokens = Tokens(**load_file(folder / "tokens")).to(classifier.device)
    reference = Reference(load_file(folder / "reference")["values"].to(classifier.device))
    return Patient(classifier, tokens, reference, _settings(folder), SEED)


def _settings(folder):
    from monosem.settings import AttributionSettings

    settings = AttributionSettings(steps=STEPS, samples=SAMPLES, baselines=2)
    return settings.model_copy(update=json.loads((folder / "sizes").read_text()))


def largest_error(ours, theirs):
    """The largest distance between two sides' results, as a share of the peer's norm."""
    import numpy as np

    errors = (np.linalg.norm(ours[k] - v) / np.linalg.norm(v) for k, v in theirs.items())
    return float(np.max(list(errors)))
