"""Answers on disk, so that no question is paid for twice."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from monosem.report.judge.endpoint import Endpoint, Reply


def cached(
    endpoint: Endpoint, folder: Path, write: Callable[[Path, str], None]
) -> Callable[[str], Reply]:
    """`endpoint.ask`, with each reply kept as soon as it arrives. `write` must be atomic."""
    settings = endpoint.settings

    def ask(prompt: str) -> Reply:
        # The limit is in the key so that raising it replaces the answers that it cut short.
        question = json.dumps([settings.url, settings.model, settings.answer_tokens, prompt])
        path = folder / f"{hashlib.sha256(question.encode()).hexdigest()}.json"
        try:
            return Reply(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):  # a damaged file is asked again
            pass
        reply = endpoint.ask(prompt)
        write(path, json.dumps(reply._asdict()))
        return reply

    return ask
