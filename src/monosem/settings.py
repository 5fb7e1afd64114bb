"""Every setting of a run. The defaults are the `laptop` scale's."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from monosem.errors import UserError

SCALES = ("smoke", "laptop", "paper")
KEY_VARIABLE = "MONOSEM_JUDGE_KEY"
# Narrower than a URL may be, so that the privacy check and the client cannot read two hosts in it.
URL = re.compile(
    r"https?://(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\])(:(?P<port>\d{1,5}))?(/[\w.~/-]*)?", re.ASCII
)
FourLambdas = tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
Base = Annotated[float, Field(ge=1, le=1_000)]


class Section(BaseModel):
    """Validated, immutable settings, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class RecordSettings(Section):
    """How many people are used, and how ADNI and BrainLat, real or simulated, are written out."""

    per_class: NonNegativeInt = 0  # about this many people of each class; 0 for everybody
    tasks: Literal["all", "binary"] = "all"

    # short: about 24 fields in few words. compact: every field in few words. full: every field
    # in the data dictionary's words.
    wording: Literal["short", "compact", "full"] = "short"
    # diagnosis: CN, MCI and dementia. stages: CN, EMCI and LMCI, from ADNIMERGE's DX_bl.
    adni_classes: Literal["diagnosis", "stages"] = "diagnosis"


class TuningSettings(Section):
    """How long a classifier is trained."""

    epochs: PositiveInt = 3
    min_steps: PositiveInt = 150  # so that a small set is passed over more often
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 1e-4
    checks: PositiveInt = 6  # how often validation loss is measured; the best check is kept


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


class FaithfulnessSettings(Section):
    """How many rewritten records the classifier is asked about."""

    subsets: int = Field(48, ge=4)  # for the binary task in distribution
    subsets_elsewhere: int = Field(16, ge=4)
    donors: int = Field(8, ge=2)  # drawn afresh for each subset
    share: float = Field(0.25, gt=0, lt=1)  # of the fields, in each subset


class CheckSettings(Section):
    """The checks on which nothing is trained."""

    intervals: PositiveInt = 8  # of the deletion and insertion curves


class AuditSettings(Section):
    """The audit of the paper's own procedure."""

    tokenizer: str = "answerdotai/ModernBERT-base"  # whose tokens are counted against 512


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


class NoteSettings(Section):
    """The methods that are made for notes."""

    queries: PositiveInt = 1_500  # deletions that FEO learns from, for each kind of unit
    passes: int = Field(256, ge=4)  # of the regression on deletions
    patients: PositiveInt = 6  # of each class, for the regression and occlusion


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


class JudgeSettings(Section):
    """The endpoint, and how much it is asked."""

    url: str = ""  # what comes before /chat/completions; empty for no judge
    model: str = ""
    context: PositiveInt = 8192  # tokens that the server allows a prompt and its answer together
    answer_tokens: PositiveInt = 300
    rounds: PositiveInt = 10  # at most: no patient is in two rounds
    patients: PositiveInt = 5  # at most, of each class in a round
    control: str = Field("healthy comparison group", min_length=1)  # describes the first class
    timeout: PositiveFloat = 300  # seconds to wait for one answer
    retries: NonNegativeInt = 5  # after status 429 or 5xx
    backoff: NonNegativeFloat = 1  # seconds; the pauses between retries double from twice this

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        url = url.strip().rstrip("/").removesuffix("/chat/completions")
        parts = URL.fullmatch(url)
        if url and not (parts and 0 < int(parts["port"] or 80) < 2**16):
            raise ValueError(
                "write it like http://127.0.0.1:8000/v1, with no user, password, query or "
                f"fragment. A key goes in the environment variable {KEY_VARIABLE}"
            )
        return url

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.url and not self.model.strip():
            raise ValueError("judge.url needs judge.model, the model's name on that server")
        if self.answer_tokens >= self.context:
            raise ValueError("judge.answer_tokens must be less than judge.context")
        return self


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
    notes: NoteSettings = NoteSettings()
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
    chosen = yaml.safe_load(files("monosem").joinpath(f"scales/{scale}.yml").read_text())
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
