"""The CURVE certificate with which a job's Flux brokers trust each other."""

import runpy
from collections.abc import Callable
from functools import cache

from trainstack.documents import data_root


@cache
def _certifier() -> Callable[[bytes, bytes], str]:
    """The pods' own code, so that the certificate's format is written once."""
    certificate: Callable[[bytes, bytes], str] = runpy.run_path(str(data_root() / "manifests/flux/curve.py"))[
        "certificate"
    ]
    return certificate


def secret_data() -> dict[str, str]:
    """The data of a Secret with a new random key pair."""
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

    key = X25519PrivateKey.generate()
    return {"curve.cert": _certifier()(key.private_bytes_raw(), key.public_key().public_bytes_raw())}
