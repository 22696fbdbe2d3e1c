"""Mutual TLS."""

import ssl
from pathlib import Path

from edge.site.connection import Mqtt
from edge.site.reading import BadFile


def client_context(ca_file: Path, cert_file: Path, key_file: Path) -> ssl.SSLContext:
    """Trusts this one authority, and checks the broker's name."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise BadFile(f"{ca_file}: is of no use as mqtt.ca_file; give a readable PEM certificate.") from error
    try:
        context.load_cert_chain(cert_file, key_file, password="")  # a daemon must never prompt
    except OSError as error:
        mend = "give a readable PEM certificate, and its own key without a password"
        raise BadFile(f"{cert_file}: does not load as mqtt.cert_file with {key_file}; {mend}.") from error
    return context


def check_tls_files(mqtt: Mqtt) -> None:
    if mqtt.tls_files:
        client_context(*mqtt.tls_files)
