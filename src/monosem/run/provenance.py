"""What a book says of its run, with nothing about the machine.

The provenance page has versions, seeds, hashes and timings. The methods paragraph, for a
manuscript, is written from the run's settings and saved facts.
"""

import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from monosem.classifier.revisions import REVISIONS
from monosem.cohorts.disclosure import RULE, stand_in, total
from monosem.core.files import value_hash
from monosem.report import latex
from monosem.report.names import name
from monosem.report.page import Downloads, Html, say
from monosem.report.spreadsheet import read_csv
from monosem.report.tables import table
from monosem.run.manifest import Manifest
from monosem.run.pages import changed_settings, one_line, out_of_date
from monosem.run.records import DESCRIPTION, read_study
from monosem.settings import Settings, flatten
from monosem.stats import ALPHA

SHORT = 12  # digits of a hash that only tells runs apart
WITHHELD = "withheld"


def provenance(
    manifest: Manifest, restricted: bool, stale: Mapping[str, str], downloads: Downloads
) -> str:
    """The page's sections, as Markdown."""
    versions = pd.DataFrame(manifest.versions.items(), columns=["software", "version"])
    seeds = ", ".join(map(str, manifest.seeds))
    sections = {
        "Seeds": say(
            f"Seed {manifest.seeds[0]} fixes the splits. Models were trained with "
            f"{'seed' if len(manifest.seeds) == 1 else 'seeds'} {seeds}."
        ),
        "Inputs": _inputs(manifest, restricted),
        "Chapters": _chapters(manifest, restricted, stale),
        "Versions": table(versions, "The software of this build."),
        "Settings": _settings(manifest),
    }
    return "\n\n".join(
        f"## {title}\n\n{one_line(downloads.linked(content.block, content.exhibits(), title))}"
        for title, content in sections.items()
    )


def _inputs(manifest: Manifest, restricted: bool) -> Html:
    """Even a hash of restricted data would let somebody confirm a guess at it."""
    rows = [("Cohort", PurePath(path).name, digest) for path, digest in manifest.inputs.items()]
    if restricted:
        rows = [("Cohort", "restricted files", WITHHELD)]
    elif not rows:
        rows = [("Cohort", "built in: the code and the seed fix it", "–")]
    if manifest.images:
        digest = WITHHELD if manifest.images_are_restricted else manifest.images
        rows.append(("Images", "all, with their names", digest))
    rows += [("Model", name, h) for files in manifest.model_files.values() for name, h in files]
    named = [part for v in flatten(manifest.settings).values() for part in _as_list(v)]
    rows += [("Model", model, commit) for model, commit in REVISIONS.items() if model in named]
    return table(
        pd.DataFrame(rows, columns=["input", "name", "hash"]),
        "Files with their SHA-256, and those models of the settings that are pinned to a commit.",
    )


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _chapters(manifest: Manifest, restricted: bool, stale: Mapping[str, str]) -> Html:
    rows = []
    for chapter, receipt in sorted(manifest.notebooks.items()):
        tables = {file: h for file, h in receipt.writes.items() if file.startswith("tables/")}
        results = value_hash(tables)[:SHORT] if tables else "–"
        hidden = restricted or manifest.withholds(receipt) or not manifest.of_this_data(receipt)
        rows.append(
            {
                "chapter": chapter + " (out of date)" * (chapter in stale),
                "seconds": receipt.seconds,
                "peak memory (MB)": receipt.peak_memory_mb,
                "code": value_hash([receipt.code, receipt.modules])[:SHORT],
                "tables": WITHHELD if hidden else results,
            }
        )
    minutes = sum(receipt.seconds for receipt in manifest.notebooks.values()) / 60
    return table(
        pd.DataFrame(rows),
        f"Each chapter's last execution, {minutes:.1f} minutes in all, with a hash of its code "
        "and of the modules that it imported, and one of the tables that it wrote.",
    )


def _settings(manifest: Manifest) -> Html:
    changed, settings = changed_settings(manifest), flatten(manifest.settings)
    if settings["judge.url"]:
        settings["judge.url"] = WITHHELD
    rows = [(key, shareable(value), "yes" * (key in changed)) for key, value in settings.items()]
    rows.sort(key=lambda row: not row[2])
    frame = pd.DataFrame(rows, columns=["setting", "value", "changed"])
    return table(frame, f"Every setting, those that differ from the {manifest.scale} scale first.")


def shareable(value: Any) -> str:
    """A setting as text. Of anything with more slashes than `owner/model`, the last part stays."""
    if isinstance(value, list):
        return f"[{', '.join(map(shareable, value))}]"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if re.fullmatch(r"(\w[^/\\]*/)?[^/\\]*", text) else re.split(r"[/\\]", text)[-1]


def methods(
    manifest: Manifest, folder: Path, stale: Mapping[str, str], downloads: Downloads
) -> str:
    """The paragraph with its files, unless some results are not of these settings."""
    if stale:
        return out_of_date("There is no paragraph while a chapter is out of date.")
    text = " ".join(sentences(manifest, folder))
    wrapped = textwrap.fill(latex.escape(text), 100, break_long_words=False, break_on_hyphens=False)
    links = downloads.offer("methods", {"txt": f"{text}\n", "tex": f"{wrapped}\n"})
    return one_line((say(text) + Html(f"<p>{links}</p>")).block)


def sentences(manifest: Manifest, folder: Path) -> Iterator[str]:
    """A step is described only if the run holds its table."""
    s = Settings.model_validate(manifest.settings)
    written = {file for receipt in manifest.notebooks.values() for file in receipt.writes}

    def saved(table: str) -> pd.DataFrame | None:
        file = f"tables/{table}.csv"
        return read_csv(folder / file) if file in written else None

    notes = "tables/note_checks.csv" in written
    if DESCRIPTION in written:
        yield from _people(folder)
    if (models := saved("model")) is not None:
        yield _classifier(s, models)
    if "tables/sae_quality.csv" in written:
        yield (
            f"A {name(s.sae.variant)} sparse autoencoder (SAE) with expansion {s.sae.expansion} "
            f"and {'' if s.sae.variant == 'topk' else 'a target of '}k = {s.sae.k} was trained on "
            f"up to {s.sae.tokens:,} tokens of that layer from training patients, for "
            f"{s.sae.steps:,} steps of {s.sae.batch_size:,} tokens at a learning rate of "
            f"{s.sae.learning_rate:g}."
        )
    if files := sorted(file for file in written if file.startswith("tables/scores/")):
        a, f = s.attribution, s.faithfulness
        unit = "words" if notes else "fields"
        game = "were deleted" if notes else f"took the values of {f.donors} donors"
        yield _explained(pd.concat(read_csv(folder / file) for file in files), saved("metrics"))
        yield (
            f"Path methods took {a.steps} steps, and sampling methods {a.samples} samples with "
            f"{a.baselines} baselines. The reference was the {a.reference} embedding, and "
            f"SAE scores went back through its {a.sae_map}. Up to {s.patients.binary.iid} test "
            "patients a class were explained in the binary task in distribution, and "
            f"{max(s.patients.binary.ood, s.patients.other.iid, s.patients.other.ood)} elsewhere. "
            f"Sparseness was the Gini index over {unit}. Relative input "
            f"and output stability (RIS, ROS) were maxima over {a.neighbours} neighbours, with "
            f"Gaussian noise of {100 * a.noise:g}% of each token's norm. Faithfulness was the "
            "correlation between summed scores and the fall in log-odds when random subsets of "
            f"{100 * f.share:g}% of the {unit} {game}, over "
            f"{f.subsets} subsets in that task and {f.subsets_elsewhere} elsewhere."
        )
    if "tables/optimizer_curves.csv" in written:
        o, weights = s.optimizer, s.optimizer.lambdas
        yield (
            "A transformer (TEO) and a diffusion model (DEO) learnt to merge the methods, in "
            f"{o.steps:,} steps at a learning rate of {o.learning_rate:g}, with loss weights "
            f"{weights.ris:g} (RIS), {weights.ros:g} (ROS), {weights.density:g} (density) and "
            f"{weights.similarity:g} (similarity)"
            + f", and {weights.umap:g} for the UMAP constraint" * (not notes)
            + "."
        )
    if notes:
        yield (
            f"An amortised explainer (FEO) learnt from {s.notes.queries:,} deletions of words, and "
            f"as many of sentences. The regression on deletions had {s.notes.passes:,} passes. "
            "Faithfulness was also measured by sentences, and by masking in the place of deletion."
        )
    if "tables/feo_curves.csv" in written:
        yield (
            f"An amortised explainer (FEO) was trained for {s.feo.steps:,} steps on field swaps "
            f"of up to {s.feo.people:,} training patients."
        )
    if (checks := saved("checks")) is not None:
        yield f"Further checks were: {'; '.join(map(name, checks.metric.unique()))}."
    if "tables/tests_sae.csv" in written:
        yield (
            "Explanations were compared on the same patients by paired t tests and Wilcoxon's "
            "signed-rank tests, RIS and ROS on logs, with the Benjamini–Hochberg correction in "
            f"each family of tests; a difference counted if both gave q < {ALPHA}."
        )
    if "tables/images/scores.csv" in written:
        yield (
            f"For images, SAEs of expansion {s.images.sae.expansion} were trained on the patch "
            f"tokens of {shareable(s.images.model)} at {s.images.size} pixels, and their features "
            "gated its attention maps."
        )
    software = ", ".join(f"{n} {manifest.versions[n]}" for n in ("torch", "transformers", "captum"))
    seeds = f"seed{'s' * (len(manifest.seeds) > 1)} {', '.join(map(str, manifest.seeds))}"
    yield f"The analysis used monosem {manifest.versions['monosem']} ({software}) and {seeds}."


def _explained(scores: pd.DataFrame, metrics: pd.DataFrame | None) -> str:
    """Every method, route and metric that has a score."""
    routes = scores.groupby("method", sort=False).route.unique()
    alike = routes.index.groupby(routes.map(lambda own: ", ".join(map(name, sorted(own)))))
    used = "; ".join(f"{name(*methods)} (routes: {by})" for by, methods in alike.items())
    judged = dict.fromkeys([*scores.metric.unique(), *(() if metrics is None else metrics.metric)])
    return (
        f"Predictions were explained by these methods and controls: {used}. They were judged by "
        f"{name(*judged)}."
    )


def _people(folder: Path) -> Iterator[str]:
    study = stand_in(read_study(folder.joinpath))
    yield study.about
    for split, cohort in study.cohorts.items():
        with RULE.set_to(study.restricted):
            sizes = ", ".join(
                f"{part} {total(n)}" for part, n in cohort.parts.value_counts().items()
            )
        yield (
            f"The cohort {name(split)}, {cohort.name}, had {len(cohort.fields)} "
            f"field{'s' * (len(cohort.fields) > 1)} and the "
            f"classes {', '.join(cohort.classes)}, and was split by person "
            f"({'in rounded counts, ' * study.restricted}{sizes or 'too few to be counted'})."
        )
    yield from study.left_out
    for task, definition in study.tasks.items():
        classes = " against ".join(reversed(definition.classes["iid"]))
        yield f"The task “{name(task)}” was {classes}{', balanced' * definition.balanced}."
    yield "All people were simulated. " * study.simulated + "Each record was written as text."
    if study.cohorts["iid"].has_notes:
        yield "Notes were read whole, in windows where they exceeded the encoder's context."


def _classifier(s: Settings, models: pd.DataFrame) -> str:
    c = s.classifier
    tuned = (
        f"was fine-tuned for each task ({c.epochs} epoch{'s' * (c.epochs > 1)} or at least "
        f"{c.min_steps} steps, batches of {c.batch_size}, learning rate {c.learning_rate:g}), "
        "keeping the weights with the lowest validation loss"
    )
    if models.fine_tuned.all():  # that is, before this run
        tuned = "had been fine-tuned beforehand and was used unchanged"
    elif models.fine_tuned.any():
        tuned += ", except where it already was a classifier of the task's classes"
    pooled = models.pooling.replace("first", "first-token")
    sites = models.layer.astype(str) + " of " + models.layers.astype(str) + ", with " + pooled
    sites = " or ".join(sites.unique())
    said = f"The encoder {shareable(c.encoder)} {tuned}. It was explained at layer {sites} pooling."
    if (models.layer < models.layers).any():
        said += (
            " As blocks follow that layer, feature ablation was exact for "
            f"{s.attribution.ablations} units or features a patient."
        )
    return said
