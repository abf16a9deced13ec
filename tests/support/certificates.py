"""A private authority for streamers, and the files that an agent is given."""

import ssl
from pathlib import Path

import trustme


class Authority:
    def __init__(self, folder):
        self.folder, self._ca = Path(folder), trustme.CA()
        self.ca, self.cert, self.key = (self.folder / f"media-{name}.pem" for name in ("ca", "cert", "key"))
        self._ca.cert_pem.write_to_path(self.ca)
        self.context = ssl.create_default_context(cafile=self.ca)
        self.flags = ("--media-cert", self.cert, "--media-key", self.key, "--media-ca", self.ca)

    def issue(self, key_type=trustme.KeyType.ECDSA):
        """Gives a new certificate for 127.0.0.1 and its key, as PEM."""
        made = self._ca.issue_cert("127.0.0.1", key_type=key_type)
        return made.cert_chain_pems[0].bytes(), made.private_key_pem.bytes()

    def renew(self, key_type=trustme.KeyType.ECDSA):
        """Writes a new pair, and gives the certificate as a handshake shows it."""
        cert, key = self.issue(key_type)
        self.cert.write_bytes(cert)
        self.key.write_bytes(key)
        return ssl.PEM_cert_to_DER_cert(cert.decode())
