"""One round: makes headscale's users and keys what the resources say. It can be cut off anywhere, and run again."""

import difflib
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from . import headscale
from .headscale import Headscale
from .kube import Kube, core_path, encoded, secret_value
from .ledger import Ledger
from .names import AUTH_KEY, NO_SUCH_USER, SHUT_OUT, USER_NAME
from .resources import Resource, View, owner
from .shut_out import Ban, expire_keys, log_out
from .web import Failure, Object

KEPT_WHEN_EXPIRED = timedelta(days=1)


class Round:
    def __init__(self, kube: Kube, server: Headscale, ledger: Ledger, namespaces: Sequence[str]) -> None:
        self._kube, self._server, self._ledger, self._namespaces = kube, server, ledger, namespaces
        self._users = server.every("user", "users")
        self._keys = server.every("preauthkey", "preAuthKeys")
        self._failed = False
        self.bans: dict[str, Ban] = {}

    def run(self, view: View, api_key: Object) -> bool:
        """Returns whether everything is as it should be."""
        self.bans = {each.id: self._ban(each) for each in view.resources if each.shuts_out}
        outcomes = [(resource, self._shut_out(resource)) for resource in view.resources if resource.shuts_out]
        outcomes += [(resource, self._outcome(resource)) for resource in view.resources if not resource.shuts_out]
        try:
            self._sweep(api_key)
        finally:  # after the sweep, so that "ready" also means that the key before is dead
            for resource, outcome in outcomes:
                with self._carrying_on():
                    resource.report(self._kube, *outcome)
        return not self._failed

    @contextmanager
    def _carrying_on(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            logging.warning("%s", failure)
            self._failed = True

    def _ban(self, resource: Resource) -> Ban:
        before = self._ledger.resources.get(resource.id, {})
        ban = Ban(resource.user, before.get("shutOut", ()) if before.get("name") == resource.user else ())
        ban.remember(self._users)
        self._ledger.resources[resource.id] = {"id": "", "name": resource.user, "delete": False, "shutOut": ban.known}
        return ban

    def _shut_out(self, resource: Resource) -> tuple[bool, str, str, str | None]:
        ban = self.bans[resource.id]
        if not ban.known:
            names = {user[field] for user in self._users for field in ("name", "email") if user.get(field)}
            meant = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(resource.user, names, 1))
            return True, NO_SUCH_USER, f"headscale has no user {resource.user}.{meant}", None
        try:
            self._ledger.save()
            expire_keys(self._server, ban, self._keys)  # first, so that no machine can join after the list is read
            nodes = self._server.every("node", "nodes")
            log_out(self._server, [ban], nodes)
        except Failure as failure:
            self._failed = True
            return False, failure.reason, str(failure), None
        return True, SHUT_OUT, ban.summary(nodes), None

    def _outcome(self, resource: Resource) -> tuple[bool, str, str, str | None]:
        try:
            user = self._user(resource)
            deletes, before = resource.may_delete(user), self._ledger.resources.get(resource.id, {})
            # An order to delete counts only once the resource has been ready with it, as a failed one is undone.
            record = {"id": user["id"], "name": resource.user, "delete": True}
            self._ledger.resources[resource.id] = record = {**record, "delete": deletes and before == record}
            exists = "UserExists", f"The user {resource.user} exists.", None
            reason, message, expires_at = exists if resource.secret_name is None else self._key(resource, user)
        except Failure as failure:
            self._failed = True
            return False, failure.reason, str(failure), None
        record["delete"] = deletes
        if resource.deletes_user and not deletes:
            message += " The user is older than this resource, and is deleted with it only once the spec is edited."
        return True, reason, message, expires_at

    def _user(self, resource: Resource) -> Object:
        # One that logged in through OIDC counts too: a policy that names two users stops the server at start.
        found = [user for user in self._users if resource.user in (user.get("name"), user.get("email"))]
        for id, ban in self.bans.items():
            if any(map(ban.covers, [{"name": resource.user}, *found])):
                raise Failure("UserIsShutOut", f"{resource.user} is shut out by {id}; remove one of the two resources")
        if len(found) > 1:
            raise Failure("AmbiguousUser", f"headscale has {len(found)} users called {resource.user}; rename one")
        if not found:
            if not re.fullmatch(USER_NAME, resource.user):
                raise Failure("InvalidSpec", "name must be a letter, then letters, digits, '-', '.', '_' and one '@'")
            found.append(self._server.call("POST", "user", name=resource.user)["user"])
            self._users += found
            logging.info("%s: made the user %s", resource.id, resource.user)
        return found[0]

    def _key(self, resource: Resource, user: Object) -> tuple[str, str, str | None]:
        name = resource.secret_name or ""
        if not re.fullmatch(r"[a-z0-9][-.a-z0-9]*", name):
            raise Failure("InvalidSpec", "preAuthKey.secretName must be the name of a Secret")
        secret = self._kube.find(core_path(resource.namespace, "secrets", name))
        key = headscale.listed(self._keys, secret_value(secret, AUTH_KEY))
        if key is not None and not self._fits(key, resource, user):
            key = None
        if secret is not None and not resource.owns(secret):
            if key is None or owner(secret):
                raise Failure(
                    "SecretNotOwned", f"Secret {name} is not this resource's; delete it, or change secretName"
                )
            kept = (
                f"Secret {name} has a working key from elsewhere, which is not rotated. Delete it to get one that is."
            )
            return "KeyKept", kept, key.get("expiration")
        if key is None or not headscale.is_fresh(key, resource.lifetime):
            key = self._issue(resource, user, secret)
        self._ledger.adopt(key)
        return "KeyInSecret", f"Secret {name} has a key.", key["expiration"]

    @staticmethod
    def _fits(key: Object, resource: Resource, user: Object) -> bool:
        same = all((key.get(name) or None) == (value or None) for name, value in resource.key_settings.items())
        spent = key.get("used") and not key.get("reusable")
        return same and not spent and headscale.is_live(key) and (key.get("user") or {}).get("id") == user["id"]

    def _issue(self, resource: Resource, user: Object, secret: Object | None) -> Object:
        # Both fail if the Secret has changed since it was read.
        method, name = ("PUT", secret["metadata"]["name"]) if secret else ("POST", "")
        path, body = core_path(resource.namespace, "secrets", name), secret or resource.new_secret()

        def write(value: str, query: str = "") -> None:
            self._kube.request(
                method, path + query, {**body, "data": {**body.get("data", {}), AUTH_KEY: encoded(value)}}
            )

        write("none", "?dryRun=All")  # so that a Secret that cannot be written costs no key
        expiration = self._ledger.announce(resource.lifetime)
        made = self._server.call("POST", "preauthkey", user=user["id"], expiration=expiration, **resource.key_settings)
        key: Object = made["preAuthKey"]
        write(key["key"])
        logging.info("%s: put key %s into Secret %s", resource.id, key["id"], resource.secret_name)
        return key

    def _sweep(self, api_key: Object) -> None:
        """Expires every key of ours that no resource's Secret holds, and clears up after resources that are gone."""
        view, keys = View.of(self._kube, self._namespaces), self._server.every("preauthkey", "preAuthKeys")
        resources = {resource.id: resource for resource in view.resources}
        held: list[Object] = []
        unwanted = []
        for secret in view.secrets:
            if (resource := resources.get(owner(secret) or "")) and resource.owns(secret):
                held += filter(None, [headscale.listed(keys, secret_value(secret, AUTH_KEY))])
            else:
                unwanted.append(secret["metadata"])
        for key in self._ledger.ours(keys):
            if key not in held:
                self._server.call("POST", "preauthkey/expire", id=key["id"])
                self._ledger.retired[key["id"]] = key["createdAt"]
                logging.info("expired key %s", key["id"])
        with self._carrying_on():
            self._delete_old_keys(keys)
        for metadata in unwanted:
            with self._carrying_on():
                path = core_path(metadata["namespace"], "secrets", metadata["name"])
                self._kube.request("DELETE", path, {"preconditions": {"resourceVersion": metadata["resourceVersion"]}})
        for id in sorted(self._ledger.resources.keys() - resources.keys()):
            with self._carrying_on():
                # A namespace that can no longer be read may still have the resource.
                if id.partition("/")[0] in {*self._namespaces} - {*view.unreadable}:
                    self._delete_user_if_told(self._ledger.resources[id], view.resources)
                del self._ledger.resources[id]
        self._ledger.forget_all_but([api_key, *held])
        self._ledger.save()

    def _delete_old_keys(self, keys: Sequence[Object]) -> None:
        """headscale lists every key in one answer, which cannot pass 4 MiB."""
        retired = [key for key in keys if self._ledger.retired.get(key["id"]) == key["createdAt"]]
        self._ledger.retired = {key["id"]: key["createdAt"] for key in retired}
        if old := [key["id"] for key in retired if headscale.expiration(key) < headscale.now() - KEPT_WHEN_EXPIRED]:
            # A machine is ephemeral only while its key is there.
            in_use = {(node.get("preAuthKey") or {}).get("id") for node in self._server.every("node", "nodes")}
            for id in set(old) - in_use:
                self._server.call("DELETE", f"preauthkey?id={id}")

    def _delete_user_if_told(self, record: Object, resources: Sequence[Resource]) -> None:
        user = next((user for user in self._users if user["id"] == record["id"]), {})
        names = {user.get("name"), user.get("email")}
        wanted = any(other.user in names for other in resources) or any(ban.covers(user) for ban in self.bans.values())
        if record["delete"] and record["name"] in names and not wanted:
            for node in self._server.every("node", "nodes"):
                if not node.get("tags") and (node.get("user") or {}).get("id") == user["id"]:
                    self._server.call("DELETE", f"node/{node['id']}")
            self._server.call("DELETE", f"user/{user['id']}")
            self._users.remove(user)
            logging.info("deleted the user %s and its machines", record["name"])
