"""Recognises the hooks that hold a deploy open until a Gateway has accepted routes, or a certificate is issued."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from constructs_lib.acme.programs.pending import GROUPS
from constructs_lib.contract import CERTIFICATE_WAIT, GATEWAY_WAIT, HELPER_LABEL, ROUTES_ADDRESS, Helper, Role
from gatehouse.review.documents import at, has_only, items
from gatehouse.review.edge.gateway_fields import BACKEND_TLS, KINDS
from gatehouse.review.objects import HOOK, Item
from gatehouse.review.pod_template import containers

ISSUED_ADDRESS = f"helm_release.{Role.ISSUED}_"
_ON_THE_NODE = ("hostNetwork", "hostPID", "hostIPC")


class _Waiter(NamedTuple):
    address: str
    name: str
    """How the names of its account, role and program start."""
    module: str
    verbs: Sequence[str]
    resources: Mapping[str, Sequence[str]]
    """What it may read, by API group."""


_ROUTES = [*(f"{kind.lower()}s" for kind in KINDS), f"{BACKEND_TLS.lower()[:-1]}ies"]
_FOR_GATEWAY = _Waiter(ROUTES_ADDRESS, GATEWAY_WAIT, "waiter", ["list"], {"gateway.networking.k8s.io": _ROUTES})
_FOR_CERTIFICATE = _Waiter(ISSUED_ADDRESS, CERTIFICATE_WAIT, "programs.wait", ["get", "list"], GROUPS)


def is_waiters(item: Item) -> bool:
    """True for an object of the hook that waits for a Gateway."""
    return _belongs(item, _FOR_GATEWAY)


def is_certificate_waiters(item: Item) -> bool:
    return _belongs(item, _FOR_CERTIFICATE)


def awaited_certificate(item: Item) -> tuple[str, str] | None:
    """Returns the namespace and name of the Certificate that a hook's pod waits for."""
    if item.kind != "Pod" or not is_certificate_waiters(item):
        return None
    arguments = items(containers(item.body)[0].get("args"))
    return (item.namespace, str(arguments[-1])) if arguments else None


def binds_own_account(binding: Item) -> bool:
    members = (binding.body.get("roleRef"), *items(binding.body.get("subjects")))
    named = [(at(each, "kind"), at(each, "name")) for each in members]
    return named == [("Role", binding.name), ("ServiceAccount", binding.name)]


def _belongs(item: Item, waiter: _Waiter) -> bool:
    """Anyone can write a label, so the content must agree with it."""
    body = item.body
    if not item.address.startswith(waiter.address) or at(body, "metadata", "labels", HELPER_LABEL) != Helper.WAIT:
        return False
    if item.kind == "Pod":
        return _is_its_pod(item, waiter)
    match item.kind if item.name.startswith(waiter.name) else None:
        case "ServiceAccount" | "ConfigMap":
            return True
        case "Role":
            return all(
                has_only(rule, "apiGroups verbs resources")
                and at(rule, "verbs") == waiter.verbs
                and any(
                    at(rule, "apiGroups") == [group] and all(each in plurals for each in items(at(rule, "resources")))
                    for group, plurals in waiter.resources.items()
                )
                for rule in items(body.get("rules"))
            )
        case "RoleBinding":
            return binds_own_account(item)
    return False


def _is_its_pod(item: Item, waiter: _Waiter) -> bool:
    spec, running = at(item.body, "spec"), containers(item.body)
    confined = not any(at(spec, field) for field in _ON_THE_NODE) and all(
        at(volume, "configMap") for volume in items(at(spec, "volumes"))
    )
    programs = [(each.get("command"), at(each, "securityContext", "allowPrivilegeEscalation")) for each in running]
    own_account = str(at(spec, "serviceAccountName")).startswith(waiter.name)
    is_hook = bool(at(item.body, "metadata", "annotations", HOOK))
    return is_hook and own_account and confined and programs == [(["python3", "-B", "-m", waiter.module], False)]
