"""Processes that end with the build, and what a user is told when the machine stops one."""

import errno
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdirb
from typing import NamedTuple

from monosem.errors import UserError

# The shell becomes the command, and leaves a watcher that reads a pipe. The system closes the pipe
# when its one writer dies. ipykernel has a watcher too, but it looks once a second, and only while
# no library holds the interpreter's lock: long enough to write into the next build's run.
SCRIPT = """
exec 3<&0 </dev/null
(read _ <&3; kill -s KILL $$; rm -rf "$0" "$1"; kill -s KILL -- -$$) >/dev/null 2>&1 &
shift
exec "$@" 3<&-
"""
LONGEST_TMPDIR = 70  # bytes: a socket's whole path may have 103 on macOS, and 107 on Linux
KEPT = "Finished notebooks and the last good book are kept: the same command goes on from there."


class Tether(NamedTuple):
    """How to start a command, in a session of its own."""

    prefix: list[str]  # goes before the command
    stdin: int
    scratch: Path  # a private folder, which also ends with this process
    sockets: Path  # another, with a short path


@contextmanager
def tether() -> Iterator[Tether]:
    """On leaving, the command and everything that it started are killed."""
    reader, writer = os.pipe()
    short = "/tmp" if len(gettempdirb()) > LONGEST_TMPDIR else None
    try:
        with (
            TemporaryDirectory(prefix="monosem-") as scratch,
            TemporaryDirectory(prefix="monosem-", dir=short) as sockets,
        ):
            prefix = ["/bin/sh", "-c", SCRIPT, scratch, sockets]
            yield Tether(prefix, reader, Path(scratch), Path(sockets))
    finally:
        os.close(reader)
        os.close(writer)


def run_tethered(command: Sequence[str], cwd: Path) -> subprocess.CompletedProcess[str]:
    """Run a command to its end and keep its output."""
    with tether() as held:
        return subprocess.run(
            [*held.prefix, *command],
            cwd=cwd,
            stdin=held.stdin,
            start_new_session=True,
            capture_output=True,
            text=True,
        )


def refuse_full_disk(complaint: str) -> None:
    """Libraries wrap the system's error in their own, but all of them quote its words."""
    for reason in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        if reason in complaint:
            raise UserError(
                f"A file could not be written ({reason}). Make room on the disk of the run, of "
                f"the model cache or of temporary files. {KEPT}"
            ) from None


def stop_on_signals() -> None:
    """Stop at once. A build survives being killed, so there is nothing to wait for."""

    def stop(number: int, _: object) -> None:
        with suppress(OSError):  # whatever read the messages may have been stopped too
            os.write(2, f"\nmonosem: Stopped. {KEPT}\n".encode())
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)  # so that a shell's loop stops as well

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
