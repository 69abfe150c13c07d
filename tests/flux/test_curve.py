"""The pods' key derivation, against OpenSSL's X25519 and the standard library's base 85."""

import base64
import hmac
import random
import re
import runpy
import string
import sys

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from support import ROOT
from support.commands import run
from trainstack.trainer.policies.flux import curve_secret_data

SCRIPT = ROOT / "manifests/flux/curve.py"
Z85_TO_B85 = str.maketrans(
    string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
)
CERTIFICATE = r'metadata\n +name = "\w+"\ncurve\n +public-key = "(.{40})"\n +secret-key = "(.{40})"\n'


def secret_key(certificate):
    """The secret key of a certificate, whose public key must belong to it."""
    keys = re.fullmatch(CERTIFICATE, certificate).groups()
    public, secret = (base64.b85decode(key.translate(Z85_TO_B85)) for key in keys)
    assert public == X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()
    return secret


def test_public_keys_equal_openssls():
    certificate = runpy.run_path(str(SCRIPT))["certificate"]
    for secret in [bytes(32), b"\xff" * 32, *(random.Random(seed).randbytes(32) for seed in range(200))]:
        assert secret_key(certificate(secret)) == secret


def test_z85_gives_the_example_of_its_specification():
    assert runpy.run_path(str(SCRIPT))["z85"](bytes.fromhex("864FD26FB559F75B") * 4) == "HelloWorld" * 4


@pytest.mark.parametrize(("seed", "job"), [(b"one", "a"), (b"one", "b"), (b"\0\xff\n", "a")])
def test_the_pair_follows_from_the_seed_and_the_job(tmp_path, seed, job):
    (tmp_path / "seed").write_bytes(seed)
    certificate = run(sys.executable, "-I", "-S", SCRIPT, tmp_path / "seed", job).ok().out
    assert secret_key(certificate) == hmac.digest(seed, job.encode(), "sha256")


def test_rendered_keys_are_random():
    assert secret_key(curve_secret_data()["curve.cert"]) != secret_key(curve_secret_data()["curve.cert"])
