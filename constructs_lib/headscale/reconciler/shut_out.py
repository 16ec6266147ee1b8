"""Keeps a user off the tailnet. headscale cannot disable a user, so this expires their keys and their machines."""

import logging
from collections.abc import Iterable, Sequence

from . import headscale
from .headscale import Headscale
from .web import Object

_MAX_NAMED = 10


def _identity(user: Object) -> str:
    return f"{user.get('id')} {user.get('createdAt', '')[:19]}"  # a new database uses the ids again


def _is_logged_in(node: Object) -> bool:
    expiry = node.get("expiry") or "0001-"  # the year 1 is Go's zero time, with which a machine never expires
    return expiry.startswith("0001-") or headscale.is_live({"expiration": expiry})


class Ban:
    """Every user who has, or had, `name` as their name, email or OIDC identifier."""

    def __init__(self, name: str, known: Iterable[str]) -> None:
        self._name, self.known = name, list(known)

    def covers(self, user: Object | None) -> bool:
        user = user or {}
        by_name = self._name in (user.get("name"), user.get("providerId"))
        return by_name or self._name.lower() == user.get("email", "").lower() or _identity(user) in self.known

    def remember(self, users: Iterable[Object]) -> None:
        self.known = sorted({*self.known, *map(_identity, filter(self.covers, users))})

    def owns(self, node: Object) -> bool:
        return not node.get("tags") and self.covers(node.get("user"))

    def summary(self, nodes: Sequence[Object]) -> str:
        text = f"{self._name} has no live key. Machines that are logged out: {sum(map(self.owns, nodes))}."
        tagged = [
            node.get("givenName") or node["id"]
            for node in nodes
            if node.get("tags") and _is_logged_in(node) and self.covers((node.get("preAuthKey") or {}).get("user"))
        ]
        names = ", ".join(tagged[:_MAX_NAMED]) + ", and more" * (len(tagged) > _MAX_NAMED)
        return text + f" Tagged machines that joined with their keys stay: {names}." * bool(tagged)


def expire_keys(server: Headscale, ban: Ban, keys: Iterable[Object]) -> None:
    for key in keys:
        if headscale.is_live(key) and ban.covers(key.get("user")):
            server.call("POST", "preauthkey/expire", id=key["id"])
            logging.info("expired key %s, as its user is shut out", key["id"])


def log_out(server: Headscale, bans: Sequence[Ban], nodes: Iterable[Object]) -> bool:
    """Returns whether a machine was logged in."""
    found = [node for node in nodes if _is_logged_in(node) and any(ban.owns(node) for ban in bans)]
    for node in found:
        server.call("POST", f"node/{node['id']}/expire")
        logging.info("logged out machine %s, as its user is shut out", node["id"])
    return bool(found)
