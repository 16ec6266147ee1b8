"""Reads a stack's Terraform state, and puts resources that exist in the cluster back into it."""

import json
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from constructs_lib.contract import PIN, PROVIDER_ALIAS, Role
from gatehouse.errors import CommandError
from gatehouse.project import is_declared
from gatehouse.review.documents import at
from gatehouse.terraform import Terraform, program
from gatehouse.verify.live import LiveCluster

KINDS = {
    "helm_release": "release",
    "kubernetes_config_map_v1": "configmap",
    "kubernetes_secret_v1": "secret",
    "kubernetes_service_v1": "service",
}


@dataclass(frozen=True)
class Step:
    text: str
    run: Callable[[], object] | None = None
    """None if the user has to take this step."""


@dataclass(frozen=True)
class Managed:
    address: str
    kind: str
    namespace: str
    name: str
    generated: bool
    """True if the API server adds a suffix to the name."""
    body: Mapping[str, Any]


def declared_resources(config: Mapping[str, Any]) -> Iterator[Managed]:
    """Yields Gatehouse's resources that cannot simply be created again: they would clash, or leave a copy behind."""
    for resource_type, kind in KINDS.items():
        for label, body in config.get("resource", {}).get(resource_type, {}).items():
            made_again = label.startswith(f"{Role.GUARD}_") or body.get("upgrade_install")
            if is_declared(body) and not made_again:
                names = body.get("metadata", body)
                name = names.get("name") or names["generate_name"]
                yield Managed(f"{resource_type}.{label}", kind, names["namespace"], name, "name" not in names, body)


class State:
    def __init__(self, terraform: Terraform) -> None:
        self._terraform = terraform
        resources = (each for each in self._pull()["resources"] if each["mode"] == "managed" and "module" not in each)
        self._instances = {f"{each['type']}.{each['name']}": each["instances"] for each in resources}

    def __contains__(self, address: str) -> bool:
        return bool(self._instances.get(address))

    def check_cluster(self, live: LiveCluster, context: str) -> None:
        """Refuses a state that belongs to a different cluster, as a plan does."""
        for instance in self._instances.get(f"terraform_data.{PIN}", ()):
            pinned = at(instance, "attributes", "output", "value")
            if pinned["uid"] and at(self._terraform.config, "data", "kubernetes_namespace_v1", PIN):
                fits = pinned["uid"] == at(live.find("namespace", "kube-system", "kube-system"), "metadata", "uid")
            else:
                fits = pinned["context"] in ("", context)
            if not fits:
                raise CommandError(
                    f"the Terraform state belongs to a different cluster, which was called {pinned['context']!r}; "
                    "run `gatehouse review` to see the ways to correct that"
                )

    def take(self, address: str, id: str, sent: Mapping[str, Any] | None = None) -> None:
        """Puts an object that exists into the state.

        For a Secret, `sent` has the revision whose values the cluster has. By default that is the declared one, and if
        `sent` is empty, the next deploy sends the values.
        """
        resource_type, label = address.split(".")
        if KINDS[resource_type] != "secret":
            self._terraform("import", "-input=false", address, id)
            return
        body = self._terraform.config["resource"][resource_type][label]
        # An import would copy the values into the state. With a revision, the provider leaves them alone.
        revisions = {
            key: (body if sent is None else sent).get(key) or 1 for key in body if key.endswith("_wo_revision")
        }
        namespace, _, name = id.partition("/")
        attributes = {"id": id, "metadata": [{"name": name, "namespace": namespace}], **revisions}
        registry = "registry.opentofu.org" if "tofu" in program() else "registry.terraform.io"
        state = self._pull()
        state["serial"] += 1
        state["resources"].append(
            {
                "mode": "managed",
                "type": resource_type,
                "name": label,
                "provider": f'provider["{registry}/hashicorp/kubernetes"].{PROVIDER_ALIAS}',
                "instances": [{"schema_version": 0, "attributes": attributes}],
            }
        )
        self._terraform("state push", "-", given=json.dumps(state).encode())

    def _pull(self) -> dict[str, Any]:
        state = json.loads(self._terraform("state pull").strip() or b"{}")
        return {
            "version": 4,
            "serial": 0,
            "resources": [],
            **state,
            "lineage": state.get("lineage") or str(uuid.uuid4()),
        }
