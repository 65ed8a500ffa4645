"""Failures that a user can act on. Each message is one line: the cause, then the fix."""


class MonoliftError(Exception):
    """Base of every error that Monolift raises on purpose."""


class InputError(MonoliftError, ValueError):
    """The caller's file, image, camera or option is at fault. Trying again will not help."""


class ServerError(MonoliftError):
    """The server could not be started or reached, or failed through no fault of the caller."""


class ParityError(MonoliftError):
    """An exported model disagrees with the PyTorch model that it was made from."""
