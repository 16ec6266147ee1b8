"""Decides whether a router is ready, and whether a restart of Tailscale would cure it."""

import socket
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import urlsplit

from constructs_lib.headscale.reconciler.approvals import DELETED, approval_in
from constructs_lib.headscale.reconciler.web import Failure, Object
from constructs_lib.headscale.routers.monitor.client import Client
from constructs_lib.headscale.routers.monitor.relay import Relay

SLOW_SECONDS = 15  # while all is well, the API server and the ingress are asked this seldom
LOST_SECONDS = 60  # longer than Tailscale's own pauses between attempts to reach the server
_NO_RELAY = ("no-derp-home", "no-derp-connection")  # the codes of Tailscale's health warnings


class Monitor:
    def __init__(
        self, client: Client, server: str, routes: Collection[str], relay: Relay | None, state: Callable[[], Object]
    ) -> None:
        """`state` reads the pod's state Secret, on which the controller notes what headscale has approved."""
        self._client, self._server, self._routes, self._relay = client, urlsplit(server), set(routes), relay
        self._state, self._secret = state, Object()
        self._relay_fault: str | None = None
        self._due, self._connected_at = 0.0, time.monotonic()
        self.fault: str | None = "it is starting"
        self.may_start = relay is None
        self.needs_restart = False

    def look(self) -> None:
        if self.fault or time.monotonic() >= self._due:
            self._due = time.monotonic() + SLOW_SECONDS
            self._relay_fault = self._relay.refresh() if self._relay else None
            self.may_start |= self._relay_fault is None
            with suppress(Failure):  # an outage of the API server changes no approval
                self._secret = self._state()
        try:
            self.fault, self.needs_restart = self._judge() if self.may_start else (self._relay_fault, False)
        except OSError:
            self.fault, self.needs_restart = "Tailscale does not answer", self._is_lost()

    def _judge(self) -> tuple[str | None, bool]:
        """Returns what is wrong, and whether a restart would cure it."""
        status, warnings = self._client.status(), self._client.warnings()
        if status["BackendState"] != "Running" or not status["Self"]["Online"]:
            what = "lost its connection to headscale" if status["BackendState"] == "Running" else "not joined"
            why = f": {warnings['login-state']}" if "login-state" in warnings else ""
            return f"it has {what}{why}", self._is_lost()
        self._connected_at = time.monotonic()
        if not status["Self"]["Relay"] or warnings.keys() & _NO_RELAY:
            return self._relay_fault or "it is not connected to a relay", self._has_newer_certificate()
        if approval_in(self._secret) == (status["Self"]["ID"], {DELETED}):  # Tailscale still takes itself for online
            return "its machine was deleted", True
        return self._routes_fault(status["Self"]["ID"]), False

    def _routes_fault(self, own_id: str) -> str | None:
        if (advertised := self._client.advertised()) != self._routes:
            return f"it advertises {', '.join(sorted(advertised)) or 'nothing'}, and not its declared routes"
        machine, approved = approval_in(self._secret)
        if machine != own_id:
            return "the headscale controller has not reported on its routes yet"
        if lacking := sorted(self._routes - approved):
            return f"headscale has not approved {', '.join(lacking)}"
        return None

    def _is_lost(self) -> bool:
        """True if it stays away from a server that is up, as after a restore that lacks its machine."""
        try:
            socket.create_connection((self._server.hostname, self._server.port or 80), timeout=1).close()
        except OSError:
            self._connected_at = time.monotonic()
        return time.monotonic() - max(self._connected_at, self._started_at()) > LOST_SECONDS

    def _has_newer_certificate(self) -> bool:
        """Tailscale reads the certificates that it trusts only once."""
        return self._relay is not None and self._relay.file.stat().st_mtime > self._client.path.stat().st_mtime

    def _started_at(self) -> float:
        """When Tailscale made its socket, by the monotonic clock."""
        try:
            return time.monotonic() - (time.time() - self._client.path.stat().st_mtime)
        except OSError:
            return time.monotonic()
