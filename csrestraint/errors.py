"""The error that bad input raises."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line: the file, the place, the cause and the remedy."""


def require_type(value: object, expected: type, remedy: str) -> None:
    """Catch the easy slip of passing a path, or the wrong one of two related objects."""
    if not isinstance(value, expected):
        raise InputError(f"expected a {expected.__name__}, not {type(value).__name__}; {remedy}")
