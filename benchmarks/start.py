"""`monosem --help`, against a Python that does nothing."""

import subprocess
import sys

from benchmarks.harness import Row, measure, timed


def command(arguments):
    def call():
        return subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout

    call()
    seconds, printed = timed(call, repeats=7)
    return seconds, {"lists_book": b"book" in printed}


def rows():
    own, bare = (measure(command, arguments=a) for a in (["-m", "monosem", "--help"], ["-c", ""]))
    listed = bool(own.results["lists_book"])
    yield Row("`monosem --help`", "Python alone", own, bare, "0.5 s", "lists `book`", listed)
