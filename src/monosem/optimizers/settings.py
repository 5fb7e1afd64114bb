"""Settings of the learned optimizers."""

from typing import Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from monosem.settings import Section


class Lambdas(Section):
    """The weight of each term of the loss."""

    ris: NonNegativeFloat = 0.1
    ros: NonNegativeFloat = 0.3
    density: NonNegativeFloat = 0.1
    similarity: NonNegativeFloat = 0.5


class OptimizerSettings(Section):
    """The networks' sizes and their training."""

    width: PositiveInt = 32
    heads: PositiveInt = 2
    layers: PositiveInt = 1  # of the encoder, and as many of the decoder
    steps: PositiveInt = 200
    batch_size: PositiveInt = 6
    learning_rate: PositiveFloat = 5e-3
    lambdas: Lambdas = Lambdas()

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self
