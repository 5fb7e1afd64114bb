"""Settings of the explanations, and of whom they are computed for."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from monosem.settings import Section


class AttributionSettings(Section):
    """The methods' own sizes, the reference and the neighbours."""

    steps: int = Field(8, ge=2)  # of Integrated Gradients and Conductance
    samples: PositiveInt = 4  # of GradientSHAP
    baselines: int = Field(8, ge=2)  # training patients behind GradientSHAP and DeepLIFT SHAP
    ablations: PositiveInt = 64  # units or features ablated exactly, if blocks follow the layer
    reference: Literal["mean", "pad"] = "mean"
    sae_map: Literal["decoder", "encoder"] = "decoder"  # Eq. 39, or Eq. 38
    neighbours: PositiveInt = 4
    noise: PositiveFloat = 0.05  # a neighbour's distance, as a share of each token's norm

    def alone(self) -> Self:
        """The same, for patients whose stability is not measured."""
        return self.model_copy(update={"neighbours": 0})


class Sample(Section):
    """Patients of each class who are explained in one task."""

    iid: PositiveInt
    ood: PositiveInt
    optimizer: PositiveInt  # to train the optimizers, and as many again to validate them


class PatientSettings(Section):
    """The samples of the binary task, and of the task with more classes."""

    binary: Sample = Sample(iid=20, ood=6, optimizer=12)
    other: Sample = Sample(iid=6, ood=6, optimizer=4)
    checked: PositiveInt = 8  # test patients a class who are retested, and met by random models
