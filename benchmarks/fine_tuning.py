"""Fine-tuning MiniLM-L3 for the same steps, against transformers' Trainer with its own head.

Both sides use the same batch size, rate, schedule and clipping, measure validation loss twice,
and use bfloat16 if the hardware has it. Neither has dropout, or writes a checkpoint.
"""

import json
import tempfile
from pathlib import Path

from benchmarks.harness import Row, measure, timed
from benchmarks.records import MINILM, SEED, simulated

BATCH, RATE, CHECKS = 16, 1e-4, 2


def ours(steps):
    from monosem.classifier.finetune import fine_tune
    from monosem.classifier.model import Classifier
    from monosem.settings import ClassifierSettings

    train, validation = _parts(steps)
    sizes = {"min_steps": steps, "batch_size": BATCH, "learning_rate": RATE, "checks": CHECKS}
    classifier, settings = Classifier.untrained(MINILM, train, SEED), ClassifierSettings(**sizes)
    settings = settings.model_copy(update={"epochs": 1})
    seconds, _ = timed(lambda: fine_tune(classifier, train, validation, settings, SEED))
    return seconds, {"logits": classifier.logits(validation.records()).numpy()}


def trainer(folder, steps, padding):
    import transformers as tf

    work = json.loads(Path(folder, "work").read_text())
    tf.set_seed(SEED)
    tokenizer = tf.AutoTokenizer.from_pretrained(MINILM, revision=work["revision"])
    model = tf.AutoModelForSequenceClassification.from_pretrained(
        MINILM, revision=work["revision"], hidden_dropout_prob=0, attention_probs_dropout_prob=0
    )
    arguments = tf.TrainingArguments(
        folder,
        max_steps=steps,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        learning_rate=RATE,
        warmup_steps=steps // 10,
        eval_strategy="steps",
        eval_steps=steps // CHECKS,
        save_strategy="no",
        bf16=work["bfloat16"],
        use_cpu=work["cpu"],
        dataloader_pin_memory=not work["cpu"],
        disable_tqdm=True,
    )

    def train():
        train, validation = (
            [tokenizer(t, padding=padding, max_length=512) | {"label": y} for t, y in work[part]]
            for part in ("train", "validation")
        )
        own = tf.Trainer(model, arguments, None, train, validation, processing_class=tokenizer)
        own.train()
        return own

    seconds, own = timed(train)
    return seconds, {"logits": own.predict(own.eval_dataset).predictions}


def _parts(steps):
    people = simulated()
    per_class = steps * BATCH // 2
    return people.part("train").sample(per_class, SEED), people.part("validation").sample(100, SEED)


def rows():
    import torch
    from sklearn.metrics import roc_auc_score

    from monosem.classifier.revisions import REVISIONS
    from monosem.core.devices import best_device, mixed_precision

    device = best_device()
    paddings = {"dynamic padding": False, "padded to 512": "max_length"}
    for steps, peers in [(40, list(paddings)), (150, ["dynamic padding"])]:
        train, validation = _parts(steps)
        work = {"revision": REVISIONS[MINILM], "cpu": device.type == "cpu"}
        with mixed_precision(device):
            work["bfloat16"] = torch.is_autocast_enabled(device.type)
        for part, people in {"train": train, "validation": validation}.items():
            work[part] = [
                (r.text, y) for r, y in zip(people.records(), people.targets(), strict=True)
            ]
        own = measure(ours, steps=steps)
        for peer in peers:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "work").write_text(json.dumps(work))
                theirs = measure(
                    trainer, peer=True, folder=folder, steps=steps, padding=paddings[peer]
                )
            odds = (side.results["logits"] @ [-1, 1] for side in (own, theirs))
            a, b = (roc_auc_score(validation.targets(), values) for values in odds)
            target, check = "" if paddings[peer] else "1", f"validation AUC {a:.3f} against {b:.3f}"
            what = f"Fine-tuning MiniLM-L3, {steps} steps"
            yield Row(what, f"Trainer, {peer}", own, theirs, target, check, a > b - 0.02)
