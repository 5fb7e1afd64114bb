"""Settings of the step from files to text."""

from typing import Literal

from monosem.settings import Section


class RecordSettings(Section):
    """How ADNI and BrainLat, real or simulated, are written out."""

    # short: about 24 fields in few words. compact: every field in few words. full: every field
    # in the data dictionary's words.
    wording: Literal["short", "compact", "full"] = "short"
    # diagnosis: CN, MCI and dementia. stages: CN, EMCI and LMCI, from ADNIMERGE's DX_bl.
    adni_classes: Literal["diagnosis", "stages"] = "diagnosis"
