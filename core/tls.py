"""Checks TLS files up front, since gRPC only logs a bad one and then fails every call."""

import ssl
from os import PathLike

from monolift.core.errors import InputError

File = str | PathLike[str] | None


def check_tls_files(cert: File, key: File, ca: File) -> None:
    if (cert is None) != (key is None):
        raise InputError("A TLS certificate needs its key. Give both.")
    context, suspects = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), f"{cert} with {key}"
    try:
        if cert is not None:
            context.load_cert_chain(cert, key, password="")
        if (suspects := str(ca or "")) != "":
            context.load_verify_locations(ca)
    except OSError as error:
        cause = getattr(error, "reason", None) or error.strerror
        raise InputError(
            f"Cannot use {suspects} ({cause}). Give PEM files, with no passphrase."
        ) from None
