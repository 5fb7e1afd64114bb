"""Settings of a sparse autoencoder and its training."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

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


class VariantSettings(Section):
    """The comparison of the four kinds of SAE, and of their sizes."""

    base: SAESettings = SAESettings(
        expansion=4,
        tokens=50_000,
        held_out_tokens=20_000,
        steps=400,
        batch_size=256,
        learning_rate=4e-3,
    )
    sparsities: list[PositiveInt] = [16, 64]  # further values of k, for the frontier
    expansions: list[PositiveInt] = [2, 8]  # further sizes, for TopK and Standard


class PatchSAESettings(Section):
    """The SAEs on an image classifier's patch tokens, and the sweep that sets their training."""

    expansion: PositiveInt = 2
    steps: PositiveInt = 80
    batch_size: PositiveInt = 256
    warm_up: PositiveInt = 10  # steps
    dead_after: PositiveInt = 10  # steps without firing, after which ghost gradients start
    l1: list[PositiveFloat] = Field([3e-4, 1e-3], min_length=1)
    learning_rates: list[PositiveFloat] = Field([1e-3, 3e-3], min_length=1)
    buffer: PositiveInt = 64  # images whose tokens are held and shuffled together
