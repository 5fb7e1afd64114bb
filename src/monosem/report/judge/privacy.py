"""Where records may go, and what keeps the key secret."""

import ipaddress
import os
import re
import socket

from monosem.errors import UserError
from monosem.report.judge.settings import KEY_VARIABLE, URL

TELLING = 12  # so many characters of a key in a row count as the key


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
