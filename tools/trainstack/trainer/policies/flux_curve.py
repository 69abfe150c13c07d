"""The CURVE certificate with which a job's Flux brokers trust each other."""

import runpy
from functools import cache
from typing import Any

from trainstack.documents import data_root


@cache
def _pods_code() -> dict[str, Any]:
    """The pods' own, so that the certificate's format is written once."""
    return runpy.run_path(str(data_root() / "manifests/flux/curve.py"))


def secret_data() -> dict[str, str]:
    """The data of a Secret with a new random key pair."""
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

    key, certify = X25519PrivateKey.generate(), _pods_code()["certificate"]
    return {"curve.cert": certify(key.private_bytes_raw(), key.public_key().public_bytes_raw())}
