"""Settings of the faithfulness test, the other checks and the audit."""

from pydantic import Field, PositiveInt

from monosem.settings import Section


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
