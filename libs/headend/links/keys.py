"""The key pair of links. It is derived from the cluster's secret, so every replica has the same and none is stored.

`cryptography` is imported at the first key: its OpenSSL takes some megabytes in a process that may need none.
"""

import hmac
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric import ec

ALGORITHM = "ES256"  # of the algorithms with short signatures, the one that every JWT library has
_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551  # of its curve, P-256


@dataclass(frozen=True, slots=True)
class SigningKey:
    """Holds a private key, and its public key as the compressed point that a streamer's config carries."""

    private: "ec.EllipticCurvePrivateKey" = field(repr=False)
    public: bytes

    def pem(self) -> str:
        """Returns the private key as PKCS #8."""
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

        return self.private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


@lru_cache(maxsize=16)
def signing_key(secret: bytes, version: int = 0) -> SigningKey:
    """Derives a cluster's key. Raises ValueError without a secret, because anybody could work that key out."""
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    if not secret:
        raise ValueError("the cluster has no secret")
    label = b"link key 1 version %d" % version if version else b"link key 1"
    number = int.from_bytes(hmac.digest(secret, label, "sha512")) % (_ORDER - 1) + 1
    private = ec.derive_private_key(number, ec.SECP256R1())
    return SigningKey(private, private.public_key().public_bytes(Encoding.X962, PublicFormat.CompressedPoint))


def key_id(public: bytes) -> str:
    """Returns the `kid` by which a token names its key."""
    return sha256(public).hexdigest()[:8]


@lru_cache(maxsize=16)
def verifying_key(public: bytes) -> "ec.EllipticCurvePublicKey":
    from cryptography.hazmat.primitives.asymmetric import ec

    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), public)
