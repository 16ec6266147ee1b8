"""Tells each subnet router which of its routes headscale has approved.

A Tailscale client cannot see that: it is told only the routes that it serves now, and one of a pair serves none.
"""

import time
from collections.abc import Iterator, Sequence

from .headscale import Headscale
from .kube import Kube, core_path, secret_value
from .names import GROUP
from .web import Failure, Object

STATE_LABEL = f"{GROUP}/router-state"  # on the Secret in which a router's pod keeps its identity
WANTED = f"{GROUP}/routes"  # an annotation of that Secret: the declared routes, with commas between them
APPROVED = f"{GROUP}/approved-routes"  # another, which the controller writes: a machine's id, a space, and its routes
DELETED = "deleted"  # takes the place of the routes if headscale has no such machine
_MACHINE = "device_id"  # the key in which Tailscale's container puts that id
_SETTLED_SECONDS, _EAGER_SECONDS = 30.0, 60.0


def approval_in(secret: Object) -> tuple[str, set[str]]:
    """Returns the machine that the controller has reported on, and its approved routes."""
    machine, _, routes = secret.get("metadata", {}).get("annotations", {}).get(APPROVED, "").partition(" ")
    return machine, set(routes.split(",")) - {""}


class Approvals:
    """It asks headscale at every look for a minute after an unapproved router changes, and otherwise seldom."""

    def __init__(self, kube: Kube, namespaces: Sequence[str]) -> None:
        self._kube, self._namespaces = kube, namespaces
        self._due, self._eager_until = 0.0, 0.0
        self._waiting: list[str] = []
        self.server: Headscale | None = None
        """With the API key of the last round."""

    def report(self) -> None:
        if self.server is None:
            return
        secrets, now = [secret for secret in self._secrets() if secret_value(secret, _MACHINE)], time.monotonic()
        waiting = [secret["metadata"]["resourceVersion"] for secret in secrets if not _is_settled(secret)]
        if waiting != self._waiting:
            self._waiting, self._eager_until = waiting, now + _EAGER_SECONDS
        if not secrets or (now < self._due and not (waiting and now < self._eager_until)):
            return
        self._due = now + _SETTLED_SECONDS
        machines = {str(node["id"]): node for node in self.server.every("node", "nodes")}
        for secret in secrets:
            metadata, machine = secret["metadata"], secret_value(secret, _MACHINE)
            node = machines.get(machine, {})
            routes = {*(node.get("approvedRoutes") or ())} & {*(node.get("availableRoutes") or ())}
            routes = routes if node else {DELETED}
            if approval_in(secret) != (machine, routes):
                metadata.setdefault("annotations", {})[APPROVED] = f"{machine} {','.join(sorted(routes))}"
                self._kube.request("PUT", core_path(metadata["namespace"], "secrets", metadata["name"]), secret)

    def _secrets(self) -> Iterator[Object]:
        for namespace in self._namespaces:
            path = f"{core_path(namespace, 'secrets')}?labelSelector={STATE_LABEL}"
            try:
                yield from self._kube.request("GET", path)["items"]
            except Failure as failure:
                if failure.status not in (403, 404):  # a round reports a namespace that cannot be read
                    raise


def _is_settled(secret: Object) -> bool:
    wanted = secret["metadata"].get("annotations", {}).get(WANTED, "").split(",")
    return approval_in(secret) == (secret_value(secret, _MACHINE), set(wanted))
