"""Asking the judge: where records may go, the request, and the replies that are kept.

Errors never quote the server or the HTTP library: either may repeat the key or a record.
"""

import ipaddress
import json
import os
import re
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from monosem.core.files import value_hash, write_text
from monosem.errors import UserError
from monosem.settings import KEY_VARIABLE, URL, JudgeSettings

TELLING = 12  # so many characters of a key in a row count as the key
BUSY = (429, *range(500, 600))
KEPT = "Answers so far are kept."
LONGEST_PAUSE = 120  # seconds, whatever Retry-After asks for
# Servers say why they refuse a request only in words. The first that match give the fix.
COMPLAINTS = {
    "output limit was reached|higher max_": (
        "It spent its output limit before it answered. Raise judge.answer_tokens: a reasoning "
        "model needs thousands."
    ),
    "context.(length|size|window)|prompt is too long": (
        "A prompt and its answer do not fit. Lower judge.context to what the server allows."
    ),
    "max_(completion_|output_|new_)?tokens": "Lower judge.answer_tokens to what the model allows.",
    "content.(filter|policy|management)": (
        "Its content filter stopped a prompt. Relax the filter, or use another judge."
    ),
}


def is_loopback(url: str) -> bool:
    """Whether a URL names this machine. No name but localhost is trusted, or even looked up."""
    parts = URL.fullmatch(url)
    host = parts["host"].strip("[]").lower() if parts else ""
    try:
        found = [a[4][0] for a in socket.getaddrinfo(host, None)] if host == "localhost" else [host]
        return all(ipaddress.ip_address(address).is_loopback for address in found)
    except (OSError, ValueError):
        return False


def read_key() -> str:
    """The key, or an empty string. Other programs' variables hold keys to other servers."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not re.fullmatch("[!-~]*", key):  # the HTTP library would quote it in its own error
        raise UserError(f"{KEY_VARIABLE} holds a space or an unusual character. Set it again.")
    return key


def without_key(text: str, key: str) -> str:
    """Text with the key blanked out, even where only part of it is quoted."""
    width, shown = min(len(key), TELLING), list(text)
    for start in range(len(text) - width + 1):
        if text[start : start + width] in key:
            shown[start : start + width] = "•" * width
    return "".join(shown)


class Reply(NamedTuple):
    """What the judge wrote, and whether the limit on tokens stopped it."""

    text: str
    cut: bool


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        try:
            return super().parse_retry_after(retry_after)
        except InvalidHeader:  # such as "0.5": back off as usual, and do not give up
            return 0


class Endpoint:
    """The server that the user named. For restricted data, it exists only on this machine."""

    def __init__(self, settings: JudgeSettings, restricted: bool) -> None:
        self.settings, self._local = settings, is_loopback(settings.url)
        if restricted and not self._local:
            raise UserError(
                "This cohort is restricted, so its records go only to a judge on this machine. "
                "Set judge.url to a loopback address, such as http://127.0.0.1:8000/v1, or "
                "leave it empty. Nothing was sent."
            )
        self._key = read_key()
        self._options = {"max_tokens": settings.answer_tokens, "temperature": 0}

    def ask(self, prompt: str) -> Reply:
        """The judge's reply to a prompt, in a conversation of its own."""
        response = self._post(prompt)
        while response.status_code == 400 and self._give_way(response.text):
            response = self._post(prompt)
        if response.status_code != 200:
            raise self._error(f"answered with status {response.status_code}", _fix(response))
        try:
            if choices := response.json()["choices"]:
                choice = choices[0]
                text = _text(choice.get("message") or {}).encode(errors="replace").decode()
                return Reply(without_key(text, self._key), choice.get("finish_reason") == "length")
        except (ValueError, LookupError, TypeError, AttributeError):
            fix = "Check its log, and judge.url, which most often ends in /v1."
            raise self._error("did not send a chat completion", fix) from None
        fix = "A content filter or a failing model does that: check its log, and try again."
        raise self._error("sent a completion with no reply in it", f"{fix} {KEPT}")

    def _give_way(self, complaint: str) -> bool:
        """Reasoning models refuse a temperature, and have another name for the limit."""
        if "max_completion_tokens" in complaint and "max_tokens" in self._options:
            self._options["max_completion_tokens"] = self._options.pop("max_tokens")
            return True
        return "temperature" in complaint and self._options.pop("temperature", None) is not None

    def _post(self, prompt: str) -> requests.Response:
        settings, messages = self.settings, [{"role": "user", "content": prompt}]
        body: dict[str, Any] = {"model": settings.model, "messages": messages, **self._options}
        retry = _Retry(
            total=settings.retries,
            connect=1,
            read=False,  # the server may have done the work, and charged for it
            other=0,
            allowed_methods=["POST"],
            status_forcelist=BUSY,
            backoff_factor=settings.backoff,
            retry_after_max=LONGEST_PAUSE,
            raise_on_status=False,
        )
        with requests.Session() as session:
            session.trust_env = not self._local  # a proxy would take the records off this machine
            session.mount(settings.url.partition("//")[0] + "//", HTTPAdapter(max_retries=retry))
            try:
                return session.post(
                    f"{settings.url}/chat/completions",
                    json=body,
                    auth=self._sign,  # given even without a key, or requests would read .netrc
                    timeout=(10, settings.timeout),
                    allow_redirects=False,
                )
            except requests.ReadTimeout:
                raise self._error("did not answer in time", "Raise judge.timeout.") from None
            except requests.exceptions.SSLError:
                fix = "Check its certificate, and whether judge.url should start with http://."
                raise self._error("has no trusted TLS connection", fix) from None
            except (requests.RequestException, ValueError):
                fix = "Start the server, or correct judge.url."
                raise self._error("could not be reached", fix) from None

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _error(self, fault: str, fix: str) -> UserError:
        return UserError(f"The judge at {self.settings.url} {fault}. {fix}")


def _text(message: dict[str, Any]) -> str:
    """The answer, or the refusal that stands in its place. Parts that hold reasoning are not it."""
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, str):
        return content
    return "".join(part[kind] for part in content if (kind := part["type"]) in ("text", "refusal"))


def _fix(response: requests.Response) -> str:
    if response.status_code in (401, 403):
        return f"Put a key that it accepts in the environment variable {KEY_VARIABLE}."
    if response.status_code in BUSY:
        return f"Check its log or your quota, or raise judge.retries. {KEPT}"
    if response.status_code == 402:
        return f"The account has no credit left. {KEPT}"
    if 300 <= response.status_code < 400:
        return "Redirects are not followed: set judge.url to the final address."
    if response.status_code in (404, 405):
        return "Check judge.model, and judge.url, which most often ends in /v1."
    for words, fix in COMPLAINTS.items():
        if re.search(words, response.text, re.IGNORECASE):
            return fix
    return "Check judge.model, and that judge.context is no more than the server allows."


def cached(endpoint: Endpoint, folder: Path) -> Callable[[str], Reply]:
    """`endpoint.ask`, with each reply kept as soon as it arrives."""
    settings = endpoint.settings

    def ask(prompt: str) -> Reply:
        # The limit is in the key so that raising it replaces the answers that it cut short.
        question = value_hash([settings.url, settings.model, settings.answer_tokens, prompt])
        path = folder / f"{question}.json"
        try:
            return Reply(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):  # a damaged file is asked again
            pass
        reply = endpoint.ask(prompt)
        write_text(path, json.dumps(reply._asdict()))
        return reply

    return ask
