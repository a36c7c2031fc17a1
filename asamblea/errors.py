"""The errors that users see. Each message names the cause, the place and what would be valid."""


class AsambleaError(Exception):
    """A mistake that the caller can mend; never a fault of ours."""


class InputError(AsambleaError, ValueError):
    """A table, row, option or recipe is not valid."""


class RowError(InputError):
    """One row cannot be answered. Whoever split the rows into blocks renumbers it."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause

    def __str__(self) -> str:
        return f"row {self.row}: {self.cause}"


class UnreadableError(InputError):
    """The bytes are not in the format that they claim."""


class TooLargeError(InputError):
    """The input, or the answer that it asks for, is past a stated limit."""


class UnknownModelError(AsambleaError, LookupError):
    """No model has that name or version."""


class ArtifactError(AsambleaError):
    """An artifact is damaged, or is not one that this release can serve."""
