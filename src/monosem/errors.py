"""The one exception that reaches a user without a traceback."""


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the fix."""
