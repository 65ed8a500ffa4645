"""Failures that a user can act on. Each message is one line: the cause, then the fix."""


class MonoliftError(Exception):
    """Base of every error that Monolift raises on purpose."""


class InputError(MonoliftError, ValueError):
    """The caller's file, image, camera or option is at fault. Trying again will not help."""


class DetailsError(InputError):
    """An image's camera, pose or time is missing or malformed, as may be all the others'."""


class NoMasksError(MonoliftError):
    """Masks were asked of a model that was trained on boxes alone."""


class ServerError(MonoliftError):
    """The server could not be started or reached, or failed through no fault of the caller."""


class OverloadError(ServerError):
    """The server refused the request for lack of room. A later try may succeed."""


class OutageError(ServerError):
    """The server could not be reached, or is starting or stopping. A later try may succeed."""


class DeadlineError(ServerError):
    """No answer came in time."""


class ParityError(MonoliftError):
    """An exported model or an engine disagrees with the model that it was made from."""
