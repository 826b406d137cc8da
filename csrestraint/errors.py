"""The error that bad input raises."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line: the file, the place, the cause and the remedy."""
