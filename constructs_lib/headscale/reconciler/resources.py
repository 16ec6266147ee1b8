"""The HeadscaleUser resources of the allowed namespaces, their Secrets, and their status."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from . import headscale
from .kube import MANAGER, Kube, core_path, users_path
from .names import DEFAULT_LIFETIME, GROUP
from .web import Failure, Object

_LABEL = f"{GROUP}/pre-auth-key"
_OWNER = f"{GROUP}/owner"


class Resource:
    def __init__(self, item: Object) -> None:
        metadata, spec = item["metadata"], item.get("spec", {})
        key = spec.get("preAuthKey", {})
        self.namespace, self.name = metadata["namespace"], metadata["name"]
        self.id = f"{self.namespace}/{self.name}"
        self.user: str = spec.get("name") or self.name
        self.shuts_out: bool = spec.get("shutOut", {}).get("enabled", False)
        self.watches_logins: bool = self.shuts_out and spec["shutOut"].get("watchLogins", True)
        self.deletes_user = spec.get("deletionPolicy") == "Delete" and not self.shuts_out
        self.secret_name: str | None = key.get("secretName", "") if key.get("enabled") and not self.shuts_out else None
        self.lifetime = timedelta(seconds=key["lifetimeSeconds"]) if "lifetimeSeconds" in key else DEFAULT_LIFETIME
        self.key_settings = {
            "reusable": key.get("reusable", True),
            "ephemeral": key.get("ephemeral", False),
            "aclTags": sorted(set(key.get("tags", ()))),
        }
        self.version = (metadata["uid"], metadata["generation"])
        self._created = datetime.fromisoformat(metadata["creationTimestamp"])
        self._status = item.get("status", {})

    def may_delete(self, user: Object) -> bool:
        """Helm deletes a resource whose first install fails. That must not take a user who was there before."""
        return self.deletes_user and (self.version[1] > 1 or datetime.fromisoformat(user["createdAt"]) >= self._created)

    def owns(self, secret: Object) -> bool:
        return secret["metadata"]["name"] == self.secret_name and owner(secret) == self.id

    def new_secret(self) -> Object:
        labels = {_LABEL: "true", "app.kubernetes.io/managed-by": MANAGER}
        annotations = {_OWNER: f"{self.id}/{self.secret_name}"}
        return {"metadata": {"name": self.secret_name, "labels": labels, "annotations": annotations}}

    def report(self, kube: Kube, ready: bool, reason: str, message: str, key_expires_at: str | None = None) -> None:
        condition = {"type": "Ready", "status": str(ready), "reason": reason, "message": message}
        before: Object = next(iter(self._status.get("conditions", ())), {})
        since = before.get("lastTransitionTime") if before.get("status") == str(ready) else None
        status = {
            "ready": ready,
            "observedGeneration": self.version[1],
            "keyExpiresAt": key_expires_at,
            "conditions": [{**condition, "lastTransitionTime": since or f"{headscale.now():%Y-%m-%dT%H:%M:%SZ}"}],
        }
        if any(self._status.get(name) != value for name, value in status.items()):
            if not ready:
                logging.warning("%s is not ready: %s", self.id, message)
            # With the uid, this cannot land on another resource that has taken the name.
            body = {"metadata": {"uid": self.version[0]}, "status": status}
            kube.request("PATCH", f"{users_path(self.namespace)}/{self.name}/status", body, "merge-patch+json")


def owner(secret: Object) -> str | None:
    """The id of the resource that it was made for. A copy under another name or namespace has none."""
    metadata = secret["metadata"]
    match metadata.get("annotations", {}).get(_OWNER, "").split("/"):
        case [namespace, resource, name] if (namespace, name) == (metadata["namespace"], metadata["name"]):
            return f"{namespace}/{resource}"
    return None


@dataclass
class View:
    resources: list[Resource] = field(default_factory=list)
    secrets: list[Object] = field(default_factory=list)
    """Those that the controller made."""
    unreadable: dict[str, Failure] = field(default_factory=dict)

    @classmethod
    def of(cls, kube: Kube, namespaces: Sequence[str]) -> "View":
        view = cls()
        for namespace in namespaces:
            try:
                items = kube.request("GET", users_path(namespace))["items"]
                secrets = kube.request("GET", f"{core_path(namespace, 'secrets')}?labelSelector={_LABEL}")["items"]
            except Failure as failure:
                if failure.status not in (403, 404):
                    raise
                view.unreadable[namespace] = failure  # as when it was deleted, with the controller's Role
                continue
            view.resources += [Resource(item) for item in items if "deletionTimestamp" not in item["metadata"]]
            view.secrets += filter(owner, secrets)
        return view

    @property
    def version(self) -> object:
        secrets = [secret["metadata"]["resourceVersion"] for secret in self.secrets]
        return [resource.version for resource in self.resources], secrets, list(self.unreadable)
