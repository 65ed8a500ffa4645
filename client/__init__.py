"""Calling the service, and all that is done with its results."""
