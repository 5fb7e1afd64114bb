"""Settings of the learned optimizers."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from monosem.settings import Section


class Lambdas(Section):
    """The weight of each term of the loss."""

    ris: NonNegativeFloat = 0.1
    ros: NonNegativeFloat = 0.3
    density: NonNegativeFloat = 0.1
    similarity: NonNegativeFloat = 0.5
    umap: NonNegativeFloat = 2.0  # λ5, for TEO-UMAP alone; its term is the smallest


class ConstraintSettings(Section):
    """TEO-UMAP's embedding of each field."""

    batches: PositiveInt = 4  # a group of this many batches' patients is embedded together
    neighbours: PositiveInt = 8  # of a patient, in the graph
    steps: PositiveInt = 8  # of the layout's descent; the gradient passes through them all
    variance_floor: PositiveFloat = 0.05  # ε; points spread evenly on the diagonal have 1/6


class DiffusionSettings(Section):
    """DEO's noise and its U-Net."""

    timesteps: PositiveInt = 1000  # T of the forward process
    sampling_steps: PositiveInt = 4  # of DDIM
    levels: int = Field(2, ge=1, le=8)  # times that the U-Net halves the length

    @model_validator(mode="after")
    def _sampling_skips_timesteps(self) -> Self:
        if self.sampling_steps > self.timesteps:
            raise ValueError("sampling_steps must be at most timesteps")
        return self


class OptimizerSettings(Section):
    """The networks' sizes and their training."""

    width: PositiveInt = 32
    heads: PositiveInt = 2
    layers: PositiveInt = 1  # of the encoder, and as many of the decoder
    steps: PositiveInt = 200
    batch_size: PositiveInt = 6
    learning_rate: PositiveFloat = 5e-3
    checks: PositiveInt = 10  # points on the training curves
    lambdas: Lambdas = Lambdas()
    umap: ConstraintSettings = ConstraintSettings()
    diffusion: DiffusionSettings = DiffusionSettings()

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class FEOSettings(Section):
    """FEO's queries, network and loss, and its costliest rival."""

    people: int = Field(800, ge=2)  # training patients that it learns from, at most
    queries: PositiveInt = 12_000  # swaps that it learns from, in the binary task
    queries_elsewhere: PositiveInt = 6_000
    width: PositiveInt = 16  # hidden units for each field
    rank: PositiveInt = 4  # numbers in a field's code
    steps: PositiveInt = 400
    batch_size: PositiveInt = 128  # people, each with all their queries
    learning_rate: PositiveFloat = 3e-3
    stability: NonNegativeFloat = 1.0
    sparseness: NonNegativeFloat = 0.0  # the weight of a shortfall from `gini`; costs faithfulness
    gini: float = Field(0.62, ge=0, le=1)
    shapley_patients: PositiveInt = 8  # of each class
    permutations: PositiveInt = 32


FourLambdas = tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]


class SweepSettings(Section):
    """The candidates of B.3. The optimizer's own settings are always tried as well."""

    learning_rates: tuple[PositiveFloat, ...] = (2e-2, 2e-3, 2e-4, 2e-5)
    # λ1 to λ4: the two that the paper names, one that favours sparseness, and similarity alone.
    lambdas: tuple[FourLambdas, ...] = (
        (0.1, 0.3, 0.1, 0.5),
        (0.3, 0.2, 0.25, 0.25),
        (0.1, 0.1, 0.3, 0.5),
        (0.0, 0.0, 0.0, 1.0),
    )
    umap_batches: tuple[PositiveInt, ...] = (2, 4, 10)  # beside no UMAP and the whole cohort


class MapSettings(Section):
    """The maps of a class's patients."""

    neighbours: int = Field(15, ge=2)  # of a patient, in the graph; fewer in a smaller class
    epochs: PositiveInt = 100  # of each layout's descent
    threshold: float = Field(0.6, gt=0, lt=1)  # of scaled PC1, from which a field counts
    components: int = Field(8, ge=2)  # of the PCA in the linearity check
