"""The monitor of a router's pod, and the controller's reports to it, with no cluster."""

import copy
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from constructs_lib.headscale.reconciler.approvals import APPROVED, WANTED, Approvals
from constructs_lib.headscale.reconciler.kube import encoded
from constructs_lib.headscale.routers.monitor.judging import Monitor
from constructs_lib.headscale.routers.monitor.relay import Relay
from tests.support.certificates import write_certificate

ROUTE = "10.0.0.0/24"


def _fault(tmp_path, *, state="Running", advertised=(ROUTE,), report=f"7 {ROUTE}", warnings=()):
    status = {"BackendState": state, "Self": {"ID": "7", "Online": True, "Relay": "headscale"}}
    client = SimpleNamespace(
        path=tmp_path, status=lambda: status, advertised=lambda: {*advertised}, warnings=lambda: dict(warnings)
    )
    secret = {"metadata": {"annotations": {APPROVED: report}}}
    monitor = Monitor(client, "http://127.0.0.1:1", [ROUTE], None, lambda: secret)
    monitor.look()
    assert monitor.needs_restart == ("deleted" in report)
    return monitor.fault


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ({}, None),
        ({"state": "NeedsLogin", "warnings": {"login-state": "invalid key"}}, "it has not joined: invalid key"),
        ({"advertised": ["10.9.0.0/24"]}, "it advertises 10.9.0.0/24, and not its declared routes"),
        ({"report": f"6 {ROUTE}"}, "the headscale controller has not reported on its routes yet"),
        ({"report": "7 "}, f"headscale has not approved {ROUTE}"),
        ({"report": "7 deleted"}, "its machine was deleted"),
        ({"warnings": {"no-derp-connection": ""}}, "it is not connected to a relay"),
    ],
)
def test_it_is_ready_only_when_it_has_joined_with_approved_routes_and_a_relay(tmp_path, given, fault):
    assert _fault(tmp_path, **given) == fault


@contextmanager
def _serving(files):
    """Yields a port on loopback, for the two handshakes of one refresh."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files["tls.crt"], files["tls.key"])

    def serve():
        for _ in range(2):
            with suppress(OSError), listener.accept()[0] as plain:
                context.wrap_socket(plain, server_side=True).close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(5)
        (thread := threading.Thread(target=serve)).start()
        yield listener.getsockname()[1]
        thread.join()


def test_the_relays_certificate_is_saved_whoever_signed_it_but_only_if_it_is_for_the_host(tmp_path):
    (tmp_path / "ca").mkdir()
    authority, saved = write_certificate(tmp_path / "ca", host="ca.test"), tmp_path / "saved.crt"
    with _serving(write_certificate(tmp_path, host="other.test", authority=authority)) as port:
        assert "no valid certificate for the relay at localhost" in Relay(f"localhost:{port}", saved).refresh()
    assert not saved.exists()
    with _serving(write_certificate(tmp_path, host="localhost", authority=authority)) as port:
        assert Relay(f"localhost:{port}", saved).refresh() is None
    assert saved.read_text() == (tmp_path / "tls.crt").read_text()


def test_the_controller_reports_the_routes_that_are_advertised_and_approved_and_then_stops_asking():
    metadata = {"name": "a", "namespace": "b", "resourceVersion": "1", "annotations": {WANTED: ROUTE}}
    secret, node, asked = {"metadata": metadata, "data": {"device_id": encoded("7")}}, {"id": "7"}, []

    def request(method, path, body=None):
        return secret.update(body) if method == "PUT" else {"items": [copy.deepcopy(secret)]}

    approvals = Approvals(SimpleNamespace(request=request), ["b"])
    approvals.server = SimpleNamespace(every=lambda *what: asked.append(what) or [node])
    reports = []
    for fields in ({"approvedRoutes": ["10.9.0.0/24", ROUTE]}, {"availableRoutes": [ROUTE]}, {}):
        node.update(fields)
        approvals.report()
        reports.append(secret["metadata"]["annotations"][APPROVED])
    assert (reports, len(asked)) == (["7 ", f"7 {ROUTE}", f"7 {ROUTE}"], 2)
