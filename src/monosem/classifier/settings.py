"""Settings of the encoder and its fine-tuning."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from monosem.classifier.tuning_settings import TuningSettings
from monosem.settings import Section


class ClassifierSettings(TuningSettings):
    """Which model is explained, at which layer, and how long it is fine-tuned."""

    # A Hugging Face name or a folder; or `tiny-<architecture>`, built on the spot.
    encoder: str = "sentence-transformers/paraphrase-MiniLM-L3-v2"
    layer: Literal["auto"] | PositiveInt = "auto"  # the blocks in the trunk
    labels: list[str] = []  # the class of each output of a model that comes fine-tuned


class ComparisonSettings(Section):
    """The encoders that the book's own is compared with."""

    encoders: list[str] = ["google/bert_uncased_L-2_H-128_A-2"]
    wording: Literal["short", "compact", "full"] = "short"  # one that fits every encoder


class AdaptationSettings(Section):
    """Training on the reference part of the out-of-distribution cohort."""

    shots: list[PositiveInt] = [10]  # people a class
    steps: PositiveInt = 24  # or one pass over the people, if that is longer
    lora_rank: PositiveInt = 8
    lora_learning_rate: PositiveFloat = 1e-3
