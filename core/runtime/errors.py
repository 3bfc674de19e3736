"""The exceptions that are shown to users."""


class BandfoldError(Exception):
    """An error that the user can correct. Its message names the cause and the remedy."""


class Cancelled(BandfoldError):
    """The user cancelled the job."""

    def __init__(self, message: str = "Cancelled; no output was changed.") -> None:
        super().__init__(message)
