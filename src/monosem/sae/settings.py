"""Settings of a sparse autoencoder and its training."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from monosem.settings import Section


class SAESettings(Section):
    """The dictionary's kind and size, and how long it is trained."""

    variant: Literal["topk", "standard", "jumprelu", "gated"] = "topk"
    expansion: PositiveInt = 8  # features for each hidden unit
    k: PositiveInt = 32  # active features a token: exact for TopK, a target for the others
    tokens: PositiveInt = 100_000  # training tokens, from training patients
    held_out_tokens: PositiveInt = 40_000  # tokens on which quality is measured
    steps: PositiveInt = 1_000
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 2e-3
