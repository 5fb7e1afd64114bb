"""Progress bars, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], what: str) -> Iterable[T]:
    """The same items, with a bar that appears only if they take a while."""
    # All on one line: a notebook or a log cannot move the cursor up to an outer bar.
    return tqdm(items, desc=f"  {what}", leave=False, delay=1, ncols=80, position=0)
