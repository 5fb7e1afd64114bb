"""Settings of fine-tuning, for text and for images."""

from pydantic import PositiveFloat, PositiveInt

from monosem.settings import Section


class TuningSettings(Section):
    """How long a classifier is trained."""

    epochs: PositiveInt = 3
    min_steps: PositiveInt = 150  # so that a small set is passed over more often
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 1e-4
    checks: PositiveInt = 6  # how often validation loss is measured; the best check is kept
