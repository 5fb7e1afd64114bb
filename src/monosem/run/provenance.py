"""The provenance page: versions, seeds, hashes and timings, and nothing about the machine."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import pandas as pd

from monosem.classifier.revisions import REVISIONS
from monosem.core.files import value_hash
from monosem.report.downloads import Downloads
from monosem.report.page import Html, say
from monosem.report.tables import table
from monosem.run.manifest import Manifest
from monosem.run.pages import changed_settings, one_line
from monosem.settings import flatten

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
    for name, receipt in sorted(manifest.notebooks.items()):
        tables = {file: h for file, h in receipt.writes.items() if file.startswith("tables/")}
        results = value_hash(tables)[:SHORT] if tables else "–"
        hidden = restricted or manifest.withholds(receipt) or not manifest.of_this_data(receipt)
        rows.append(
            {
                "chapter": name + " (out of date)" * (name in stale),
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
