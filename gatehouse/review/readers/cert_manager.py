"""Sums up the roles, webhooks and CRDs of cert-manager's chart when that is installed or removed.

They become the details of one line. Its pods are reported as usual, and so is whatever is not like cert-manager.
"""

import copy
from collections.abc import Iterator

from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import RELEASE
from gatehouse.review.readers import access

_GROUPS = ("cert-manager.io", "acme.cert-manager.io")
_ROLES = ("Role", "ClusterRole")
_WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_ESCALATING = ("*", "escalate", "bind", "impersonate", "pods/exec", "rbac.authorization.k8s.io")


def take(changes: Changes) -> Iterator[Finding]:
    """Removes those objects from `changes`, so that no reader reports them one by one."""
    for release in changes.of(RELEASE):
        is_named = str(at(release.after or release.before, "chart")).rpartition("/")[2] == "cert-manager"
        if release.edited or not (is_named or _has_crds(release, changes)):
            continue
        own = [each for each in changes.all if each.address == release.address and each.rendered and not each.edited]
        roles = {(each.kind, each.name) for each in own if _is_limited_role(each)}
        folded = copy.copy(changes)
        folded.all = [each for each in own if _is_usual(each, release.namespace, roles)]
        changes.all = [each for each in changes.all if each not in folded.all]
        if release.removed:
            yield release.say(Level.CHECK, "without cert-manager, no certificate in the cluster is renewed")
        elif folded.all:
            others = (
                f"adds {each.kind} {each.name}"
                for each in folded.all
                if each.kind not in (*_ROLES, "RoleBinding", "ClusterRoleBinding")
            )
            details = [*(finding.sentence for finding in access.read(folded)), *others]
            yield release.say(Level.CHECK, f"cert-manager gets its CRDs, webhooks and roles{_reach(folded)}", details)


def _has_crds(release: Change, changes: Changes) -> bool:
    crds = (each for each in changes.of("CustomResourceDefinition") if each.address == release.address)
    return any(each.name == "certificates.cert-manager.io" for each in crds)


def _is_limited_role(change: Change) -> bool:
    body = change.after or change.before
    rules = items(at(body, "rules"))
    words = (word for rule in rules for key in ("apiGroups", "resources", "verbs") for word in items(at(rule, key)))
    return change.kind in _ROLES and not at(body, "aggregationRule") and not any(w in _ESCALATING for w in words)


def _is_usual(change: Change, namespace: str, roles: set[tuple[str, str]]) -> bool:
    body = change.after or change.before
    if change.kind in ("RoleBinding", "ClusterRoleBinding"):
        accounts = ((at(each, "kind"), at(each, "namespace")) for each in items(at(body, "subjects")))
        role = str(at(body, "roleRef", "kind")), str(at(body, "roleRef", "name"))
        return role in roles and all(each == ("ServiceAccount", namespace) for each in accounts)
    if change.kind in _WEBHOOKS:
        rules = (rule for webhook in items(at(body, "webhooks")) for rule in items(at(webhook, "rules")))
        return all(group in _GROUPS for rule in rules for group in items(at(rule, "apiGroups")))
    if change.kind == "CustomResourceDefinition":
        return change.created and at(body, "spec", "group") in _GROUPS
    return (change.kind, change.name) in roles


def _reach(folded: Changes) -> str:
    rules = (rule for each in folded.of("ClusterRole") for rule in items(at(each.after, "rules")))
    secrets = any("secrets" in items(at(rule, "resources")) for rule in rules)
    return ", which reach every Secret in the cluster" * secrets
