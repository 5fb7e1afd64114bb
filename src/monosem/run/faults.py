"""What a user is told when the machine, and not the code, stops a build."""

import errno
import os
import signal
from contextlib import suppress

from monosem.errors import UserError

KEPT = "Finished notebooks and the last good book are kept: the same command goes on from there."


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
