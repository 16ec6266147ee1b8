"""Says why cert-manager has not issued a certificate, from the objects that it makes on the way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Object = Mapping[str, Any]
Lister = Callable[[str], Sequence[Object]]
"""Returns the objects at an API path."""

GROUPS = {"cert-manager.io": ["certificaterequests", "certificates"], "acme.cert-manager.io": ["challenges", "orders"]}


class Pending(NamedTuple):
    reasons: list[str]
    failed: bool = False
    """True if cert-manager has given up for now. It tries again after an hour, and then ever more rarely."""


def path_of(namespace: str, plural: str) -> str:
    group = next(group for group, plurals in GROUPS.items() if plural in plurals)
    return f"/apis/{group}/v1/namespaces/{namespace}/{plural}"


def condition(body: Object, kind: str) -> Object:
    """Returns a condition, or nothing if it is about an earlier version of the object."""
    generation = body["metadata"].get("generation")
    found = (each for each in body.get("status", {}).get("conditions", ()) if each["type"] == kind)
    return next((each for each in found if each.get("observedGeneration", generation) == generation), {})


def is_issued(certificate: Object) -> bool:
    """True if its Secret has a valid certificate that matches it. A renewal may still be pending."""
    return condition(certificate, "Ready").get("status") == "True"


def pending(certificate: Object, listed: Lister) -> Pending | None:
    """Returns None if the certificate is issued, and no renewal is under way or has failed."""
    issuing, ready = condition(certificate, "Issuing"), condition(certificate, "Ready")
    if not issuing:
        return None if is_issued(certificate) else Pending([ready.get("message", "cert-manager has not seen it yet")])
    namespace = certificate["metadata"]["namespace"]
    revision = str(certificate["status"].get("revision", 0) + 1)
    requests = [
        each
        for each in _owned(listed(path_of(namespace, "certificaterequests")), [certificate])
        if each["metadata"].get("annotations", {}).get("cert-manager.io/certificate-revision") == revision
    ]
    orders = _owned(listed(path_of(namespace, "orders")), requests) if requests else []
    challenges = _owned(listed(path_of(namespace, "challenges")), orders) if orders else []
    if issuing.get("status") == "False" and issuing.get("reason") != "Issued":
        # Only the challenge has the authority's own words.
        refused = (each for each in challenges if each.get("status", {}).get("state") in ("invalid", "errored"))
        return Pending(sorted(map(_of_challenge, refused)) or [issuing.get("message", "It failed")], failed=True)
    reasons = (
        sorted(_of_challenge(each) for each in challenges if each.get("status", {}).get("state") != "valid")
        or [reason for each in orders if (reason := each.get("status", {}).get("reason"))]
        or [message for each in requests if (message := condition(each, "Ready").get("message"))]
    )
    return Pending(reasons or [issuing.get("message", "It is being issued")])


def _owned(found: Iterable[Object], owners: Sequence[Object]) -> list[Object]:
    ids = {owner["metadata"]["uid"] for owner in owners}
    return [each for each in found if any(ref["uid"] in ids for ref in each["metadata"].get("ownerReferences", ()))]


def _of_challenge(challenge: Object) -> str:
    spec, status = challenge["spec"], challenge.get("status", {})
    host = "*." * bool(spec.get("wildcard")) + spec["dnsName"]
    usual = "It is being answered" if status.get("processing") else "It waits for its turn"
    return f"{host}, by {spec['type']}: {status.get('reason') or usual}"
