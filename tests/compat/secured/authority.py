"""Certificates from the openssl command."""

import subprocess
from pathlib import Path


class Authority:
    def __init__(self, directory: Path, name: str) -> None:
        self._directory = directory
        self.certificate, self._key = self._make(name, "keyUsage=critical,keyCertSign")

    def issue(self, name: str) -> tuple[Path, Path]:
        """A certificate for `CN=name` and the host `name`, and its key."""
        signer = ["-CA", str(self.certificate), "-CAkey", str(self._key)]
        leaf = ["-addext", "basicConstraints=critical,CA:FALSE"]
        return self._make(name, f"subjectAltName=DNS:{name}", *signer, *leaf)

    def _make(self, name: str, extension: str, *flags: str) -> tuple[Path, Path]:
        certificate, key = self._directory / f"{name}.pem", self._directory / f"{name}.key"
        request = ["openssl", "req", "-x509", "-subj", f"/CN={name}", "-addext", extension]
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-out", str(certificate), "-keyout", str(key)]
        subprocess.run([*request, *new_key, *files, *flags], check=True, capture_output=True)
        return certificate, key
