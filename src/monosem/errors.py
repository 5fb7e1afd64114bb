"""The exceptions that reach a user without a traceback."""


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the fix."""


class Skipped(UserError):
    """A chapter does not apply to this cohort. The build goes on, and the page says why."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]  # what Jupyter shows


class BuildError(Exception):
    """A notebook's code, or the rendering of the pages, failed."""
