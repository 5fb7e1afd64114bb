"""Settings of the judge. They are saved with the run, so the key is not among them."""

import re
from typing import Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from monosem.settings import Section

KEY_VARIABLE = "MONOSEM_JUDGE_KEY"
# Narrower than a URL may be, so that the privacy check and the client cannot read two hosts in it.
URL = re.compile(
    r"https?://(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\])(:(?P<port>\d{1,5}))?(/[\w.~/-]*)?", re.ASCII
)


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
