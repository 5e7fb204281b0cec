"""The exception that reports invalid input, as opposed to a bug in the program."""


class UraftError(ValueError):
    """An error that the user can fix. The message is one line that names the file or key and the cause."""
