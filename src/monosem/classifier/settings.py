"""Settings of the encoder and its fine-tuning."""

from pydantic import PositiveFloat, PositiveInt

from monosem.settings import Section


class ClassifierSettings(Section):
    """Which encoder is fine-tuned, and for how long."""

    # A Hugging Face name or a folder; or `tiny-<architecture>`, built on the spot.
    encoder: str = "sentence-transformers/paraphrase-MiniLM-L3-v2"
    epochs: PositiveInt = 3
    min_steps: PositiveInt = 150  # so that a small cohort is passed over more often
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 1e-4
    checks: PositiveInt = 6  # how often validation loss is measured; the best check is kept
