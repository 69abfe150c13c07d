"""Print the CURVE certificate of one job: curve.py SEED_FILE JOB.

Every pod of the job derives the same pair, and no two jobs share one. This runs in the pod
under Flux's Python, which may be as old as 3.6 and has only the standard library.
"""

import hashlib
import hmac
import struct
import sys

PRIME = 2**255 - 19
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def public_key(secret: bytes) -> bytes:
    """Multiply Curve25519's base point by the secret, with the ladder of RFC 7748."""
    scalar = int.from_bytes(secret, "little") & (2**254 - 8) | 2**254
    points = [(1, 0), (9, 1)]
    for position in reversed(range(255)):
        bit = scalar >> position & 1
        (x, z), (other_x, other_z) = points[bit], points[1 - bit]
        plus, minus = (x + z) ** 2, (x - z) ** 2
        left, right = (other_x - other_z) * (x + z), (other_x + other_z) * (x - z)
        doubled_z = (plus - minus) * (plus + 121665 * (plus - minus))
        points[bit] = (plus * minus % PRIME, doubled_z % PRIME)
        points[1 - bit] = ((left + right) ** 2 % PRIME, 9 * (left - right) ** 2 % PRIME)
    x, z = points[0]
    return (x * pow(z, PRIME - 2, PRIME) % PRIME).to_bytes(32, "little")


def z85(key: bytes) -> str:
    """Encode a key as ZeroMQ does."""
    words = struct.unpack(">8I", key)
    return "".join(Z85[word // 85**power % 85] for word in words for power in (4, 3, 2, 1, 0))


def certificate(secret: bytes, public: bytes = b"") -> str:
    """Return the file that a broker reads. Flux insists on the name and the indentation."""
    return (
        'metadata\n    name = "trainstack"\ncurve\n'
        f'    public-key = "{z85(public or public_key(secret))}"\n'
        f'    secret-key = "{z85(secret)}"\n'
    )


def derive(seed: bytes, job: str) -> bytes:
    """Return the job's secret key."""
    return hmac.new(seed, job.encode(), hashlib.sha256).digest()


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as seed_file:
        sys.stdout.write(certificate(derive(seed_file.read(), sys.argv[2])))
