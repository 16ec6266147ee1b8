"""Recognises the hook that holds a deploy open until a Gateway has accepted the routes of its release."""

from constructs_lib.contract import GATEWAY_WAIT, HELPER_LABEL, ROUTES_ADDRESS, Helper
from gatehouse.review.documents import at, has_only, items
from gatehouse.review.edge.gateway_fields import BACKEND_TLS, KINDS
from gatehouse.review.objects import HOOK, Item
from gatehouse.review.pod_template import containers

_COMMAND = ["python3", "-B", "-m", "waiter"]
_LISTED = [*(f"{kind.lower()}s" for kind in KINDS), f"{BACKEND_TLS.lower()[:-1]}ies"]
_ON_THE_NODE = ("hostNetwork", "hostPID", "hostIPC")


def is_waiters(item: Item) -> bool:
    """Anyone can write a label, so the content must agree with it."""
    body = item.body
    if not item.address.startswith(ROUTES_ADDRESS) or at(body, "metadata", "labels", HELPER_LABEL) != Helper.WAIT:
        return False
    if item.kind == "Pod":
        return _is_its_pod(item)
    match item.kind if item.name.startswith(GATEWAY_WAIT) else None:
        case "ServiceAccount" | "ConfigMap":
            return True
        case "Role":
            return all(
                has_only(rule, "apiGroups verbs resources")
                and (at(rule, "apiGroups"), at(rule, "verbs")) == (["gateway.networking.k8s.io"], ["list"])
                and all(each in _LISTED for each in items(at(rule, "resources")))
                for rule in items(body.get("rules"))
            )
        case "RoleBinding":
            named = [
                (at(each, "kind"), at(each, "name")) for each in (body.get("roleRef"), *items(body.get("subjects")))
            ]
            return named == [("Role", item.name), ("ServiceAccount", item.name)]
    return False


def _is_its_pod(item: Item) -> bool:
    spec, running = at(item.body, "spec"), containers(item.body)
    confined = not any(at(spec, field) for field in _ON_THE_NODE) and all(
        at(volume, "configMap") for volume in items(at(spec, "volumes"))
    )
    programs = [(each.get("command"), at(each, "securityContext", "allowPrivilegeEscalation")) for each in running]
    is_hook = at(item.body, "metadata", "annotations", HOOK) and str(at(spec, "serviceAccountName")).startswith(
        GATEWAY_WAIT
    )
    return bool(is_hook) and confined and programs == [(_COMMAND, False)]
