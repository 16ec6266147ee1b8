"""The objects that let a pod's service account use the API server."""

from collections.abc import Mapping, Sequence

from constructs_lib.pods.deployment import Object

_RBAC = "rbac.authorization.k8s.io"


def account(name: str, labels: Mapping[str, str]) -> Object:
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "labels": labels}}


def granted(
    name: str, namespace: str, labels: Mapping[str, str], rules: Sequence[Object], *, everywhere: bool = False
) -> list[Object]:
    """A role with `rules`, and its binding to the account `name`. It holds in `namespace`, or `everywhere`."""
    kind, role = ("ClusterRole", f"gatehouse:{namespace}:{name}") if everywhere else ("Role", name)
    common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": role, "labels": labels}}
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }
    return [{**common, "kind": kind, "rules": list(rules)}, {**common, "kind": f"{kind}Binding", **binding}]
