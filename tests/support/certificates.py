"""Self-signed certificates, for servers that speak TLS."""

import shutil
import subprocess

import pytest

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="certificates are made with openssl")


def certificate(folder, name, made_for):
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name}".split()
    flags = ["-addext", f"subjectAltName={made_for}", "-out", cert, "-keyout", key]
    subprocess.run([*command, *flags], check=True, capture_output=True)
    return cert, key
