"""Has Tailscale trust the certificate of the embedded relay, whoever signed it.

The certificate comes from the cluster IP of the ingress controller, which is trusted as the server's own Service is.
That works for a Secret in any namespace, and gives the pod no access to one. The router's key never travels this way,
and what the relay carries is already encrypted from end to end.
"""

import socket
import ssl
from pathlib import Path


class Relay:
    def __init__(self, address: str, file: Path) -> None:
        """`address` is host:port. The pod's hosts file leads that host to the controller."""
        self._host, _, port = address.rpartition(":")
        self._port, self.file = int(port), file

    def refresh(self) -> str | None:
        """Saves the certificate that the controller has now, or says why Tailscale could not use it."""
        try:
            unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
            certificate = self._presented(unchecked)
            # Until a controller has the host's certificate, it presents one for another name.
            pinned = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            pinned.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            pinned.hostname_checks_common_name = False
            pinned.load_verify_locations(cadata=certificate)
            self._presented(pinned)
        except ssl.SSLCertVerificationError as error:
            return f"the ingress has no valid certificate for the relay at {self._host}: {error.verify_message}"
        except OSError as error:
            return f"the ingress does not answer for the relay at {self._host}: {error}"
        if not self.file.exists() or self.file.read_text() != certificate:
            draft = self.file.with_suffix(".new")
            draft.write_text(certificate)
            draft.replace(self.file)
        return None

    def _presented(self, context: ssl.SSLContext) -> str:
        with (
            socket.create_connection((self._host, self._port), timeout=2) as plain,
            context.wrap_socket(plain, server_hostname=self._host) as secure,
        ):
            return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True) or b"")
