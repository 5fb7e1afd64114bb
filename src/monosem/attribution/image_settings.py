"""Settings of the image chapters."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from monosem.classifier.tuning_settings import TuningSettings
from monosem.sae.settings import PatchSAESettings
from monosem.settings import Section

Base = Annotated[float, Field(ge=1, le=1_000)]


class GateSettings(Section):
    """What the validation images choose from."""

    layers: list[NonNegativeInt] = Field([3, 4, 6, 9], min_length=1)  # each gets an SAE
    bases: list[Base] = [2, 5, 10, 20]
    second_bases: list[Base] = [2, 5]  # β, of the gate that reads FullGrad+
    # The paper's choice for ImageNet: tested as it is, and the start of the search.
    paper_layers: list[NonNegativeInt] = Field([3, 4, 9], min_length=1)
    paper_base: Base = 5

    @property
    def all_layers(self) -> list[int]:
        """The blocks that need an SAE."""
        return sorted({*self.layers, *self.paper_layers})


class ImageSettings(Section):
    """The image classifier, its SAEs, the gate and the metrics."""

    public: bool = False  # whether the book may show the images of IMAGES=
    layout: str = ""  # such as CLASS/PATIENT_*, where the names do not settle it
    window: list[float] = []  # the values of black and white in scans of more than 8 bits
    model: str = "google/vit-base-patch16-224"  # or a folder, or `tiny-vit`, built on the spot
    size: int = Field(160, gt=0, le=512)
    classes: list[str] = []  # for CLIP, where the folder names none
    train: int = Field(400, ge=2)  # the most images that are used of each part
    validation: int = Field(16, ge=2)
    test: int = Field(32, ge=2)
    sets: int = Field(32, ge=3)  # random sets of patches behind the faithfulness correlation
    bfloat16: bool = True  # for the metrics' passes, where the hardware has it
    features: PositiveInt = 3  # shown of those that suppress, and again of those that boost
    tuning: TuningSettings = TuningSettings(min_steps=30, learning_rate=5e-5, checks=3)
    sae: PatchSAESettings = PatchSAESettings()
    gate: GateSettings = GateSettings()

    @field_validator("window")
    @classmethod
    def _ascending(cls, window: list[float]) -> list[float]:
        if window and (len(window) != 2 or window[0] >= window[1]):
            raise ValueError("write the values of black and of white, as in [0,4095]")
        return window
