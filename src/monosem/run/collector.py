"""An IPython extension that keeps the garbage collector away from the libraries.

Importing torch and transformers makes half a million objects that never become garbage. Walking
them again and again costs each notebook more than a second, at its start and at its exit.
"""

import gc
from typing import Any


def load_ipython_extension(shell: Any) -> None:
    """Collect rarely during the first cell, which imports, and then set its objects aside."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)

    def settle(_: object) -> None:
        shell.events.unregister("post_run_cell", settle)
        gc.freeze()
        gc.set_threshold(*usual)

    shell.events.register("post_run_cell", settle)
