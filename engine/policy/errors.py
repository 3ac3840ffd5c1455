"""Defines the error that the rule set compiler converts into a `Problem` with a source location."""


class RuleSetValueError(ValueError):
    """A value in a rule set is invalid. `message` states the error, and `hint` suggests a fix."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
