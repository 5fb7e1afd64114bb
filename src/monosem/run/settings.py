"""All the settings of a run: a scale's, with the user's changes."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.resources import files
from typing import Any

import yaml
from pydantic import Field, PositiveInt, ValidationError

from monosem.attribution.image_settings import ImageSettings
from monosem.attribution.settings import AttributionSettings, PatientSettings
from monosem.classifier.settings import AdaptationSettings, ClassifierSettings, ComparisonSettings
from monosem.cohorts.settings import RecordSettings
from monosem.errors import UserError
from monosem.metrics.settings import AuditSettings, CheckSettings, FaithfulnessSettings
from monosem.optimizers.settings import FEOSettings, MapSettings, OptimizerSettings, SweepSettings
from monosem.report.judge.settings import JudgeSettings
from monosem.sae.settings import SAESettings, VariantSettings
from monosem.settings import Section

SCALES = ("smoke", "laptop", "paper")


class Settings(Section):
    """The defaults are the `laptop` scale's."""

    seed: int = Field(0, ge=0, lt=2**31)  # fixes the people, the splits and the first models
    repeats: PositiveInt = 1  # models are trained with this many consecutive seeds
    records: RecordSettings = RecordSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    comparison: ComparisonSettings = ComparisonSettings()
    adaptation: AdaptationSettings = AdaptationSettings()
    sae: SAESettings = SAESettings()
    variants: VariantSettings = VariantSettings()
    attribution: AttributionSettings = AttributionSettings()
    patients: PatientSettings = PatientSettings()
    faithfulness: FaithfulnessSettings = FaithfulnessSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    feo: FEOSettings = FEOSettings()
    sweeps: SweepSettings = SweepSettings()
    maps: MapSettings = MapSettings()
    checks: CheckSettings = CheckSettings()
    audit: AuditSettings = AuditSettings()
    judge: JudgeSettings = JudgeSettings()
    images: ImageSettings = ImageSettings()


def load_settings(scale: str, changes: Iterable[str] = ()) -> Settings:
    """A scale's settings, with each `section.key=value` applied."""
    if scale not in SCALES:
        raise UserError(f"Unknown scale {scale!r}. Choose from {', '.join(SCALES)}.")
    chosen = yaml.safe_load(files("monosem.run").joinpath(f"scales/{scale}.yml").read_text())
    tree = Settings.model_validate(chosen).model_dump(mode="json")
    for change in changes:
        key, equals, text = change.partition("=")
        if not equals:
            raise UserError(f"Write the setting {change!r} as key=value, such as sae.k=16.")
        _put(tree, key.strip(), text)
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise UserError("Bad setting. " + "; ".join(faults) + ".") from None


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _put(tree: dict[str, Any], key: str, text: str) -> None:
    known = flatten(tree)
    if key not in known:
        close = get_close_matches(key, known, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise UserError(f"Unknown setting {key!r}. {hint}docs/settings.md lists them all.")
    *sections, leaf = key.split(".")
    for section in sections:
        tree = tree[section]
    try:  # pydantic reads single values from text; only lists need a parser
        tree[leaf] = yaml.safe_load(text) if isinstance(known[key], list) else text
    except yaml.YAMLError:
        raise UserError(f"Write the setting {key} as a list, such as [1,2].") from None
