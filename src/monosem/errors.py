"""The exceptions that reach a user without a traceback."""


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the fix."""


class BuildError(Exception):
    """A notebook's code, or the rendering of the pages, failed."""
