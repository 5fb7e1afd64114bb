"""What every part's settings have in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Validated, immutable settings, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
