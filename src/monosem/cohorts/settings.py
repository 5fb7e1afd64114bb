"""Settings of the step from files to text."""

from typing import Literal

from pydantic import NonNegativeInt

from monosem.settings import Section


class RecordSettings(Section):
    """How many people are used, and how ADNI and BrainLat, real or simulated, are written out."""

    per_class: NonNegativeInt = 0  # about this many people of each class; 0 for everybody
    tasks: Literal["all", "binary"] = "all"

    # short: about 24 fields in few words. compact: every field in few words. full: every field
    # in the data dictionary's words.
    wording: Literal["short", "compact", "full"] = "short"
    # diagnosis: CN, MCI and dementia. stages: CN, EMCI and LMCI, from ADNIMERGE's DX_bl.
    adni_classes: Literal["diagnosis", "stages"] = "diagnosis"
