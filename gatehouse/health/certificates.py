"""Says why cert-manager has not issued or renewed a certificate, and what to do about it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from constructs_lib.acme.programs.pending import Pending, condition, is_issued, pending
from constructs_lib.contract import CERT_MANAGER_API
from gatehouse.health.cause import Cause, Kind
from gatehouse.health.events import events_in
from gatehouse.health.hiding import safe
from gatehouse.review.documents import at
from gatehouse.review.edge.certificates import ISSUER_KINDS, IssuerKey
from gatehouse.review.secret_text import without_shapes
from gatehouse.verify.api import Api, ForbiddenError, Object

USUAL_RENEWAL = timedelta(minutes=10)  # one that takes longer counts as failing

_INSTALL = "Install it, as with chart=AcmeIssuer.CERT_MANAGER_CHART on an AcmeIssuer."
_NOT_RUNNING = "Check that cert-manager's pods are running."
_ADVICE = {
    "rateLimited": "The authority limits how often it issues. Wait, and make further tries with staging=True.",
    "acme:error:caa": "Add a CAA record that allows the authority.",
    "DNS update failed": (
        "The server for challenges did not take the update; check that its pod is ready. If it is, add any annotation "
        "to the Challenge, and cert-manager tries again at once."
    ),
    "(?i)DNS-01 challenge propagation|could not (find the start of authority|determine the zone)": (
        "cert-manager first looks the challenge up itself, which takes a minute or two. If that lasts, the zone is not "
        "delegated yet, or the cluster's DNS answers for it differently from the internet's; then give cert-manager's "
        "chart a public resolver in dns01RecursiveNameservers, with dns01RecursiveNameserversOnly."
    ),
    "HTTP-01 challenge propagation": (
        "cert-manager first fetches the challenge itself, so the host must lead to port 80 of the controller from a "
        "pod too. If the cluster's DNS answers differently from the internet's, give cert-manager a public resolver "
        "with --acme-http01-solver-nameservers."
    ),
    "no configured challenge solvers": "Give the issuer a solver for each host; a wildcard needs DNS-01.",
    "cert-manager has not seen it yet": _NOT_RUNNING,
}


@dataclass(frozen=True)
class Trouble:
    reasons: Sequence[str]
    advice: str = ""
    failed: bool = False
    """True if cert-manager has given up for now."""

    @property
    def lines(self) -> list[str]:
        return [*self.reasons, *filter(None, [self.advice])]


NO_CERT_MANAGER = Trouble(["The cluster has no cert-manager, or lacks its CRDs"], _INSTALL)


def has_cert_manager(api: Api) -> bool:
    return api.serves(CERT_MANAGER_API, "Certificate")


def certificate_of_secret(api: Api, namespace: str, secret: str) -> Object:
    """Returns the Certificate that fills a Secret, or an empty dict."""
    found = api.every(CERT_MANAGER_API, "Certificate", namespace)
    return next((each for each in found if at(each, "spec", "secretName") == secret), {})


def issuer_trouble(api: Api, issuer: IssuerKey) -> Trouble | None:
    """Returns None if the issuer is ready."""
    if not has_cert_manager(api):
        return NO_CERT_MANAGER
    if not (found := api.get(CERT_MANAGER_API, *issuer)):
        return Trouble([safe(f"The cluster has no {issuer}")], "Deploy it, or name one that exists.")
    if not (ready := condition(found, "Ready")):
        return Trouble([safe(f"cert-manager has not seen the {issuer} yet")], _NOT_RUNNING)
    if ready.get("status") == "True":
        return None
    reason = _cleaned(f"The {issuer} is not ready: {ready.get('message') or ready.get('reason')}")
    advice = "Check its server and its email, and that cert-manager's pod can reach and trust that server."
    return Trouble([reason], advice if at(found, "spec", "acme") else "")


def trouble_of(api: Api, certificate: Object) -> Trouble | None:
    """Returns None if it is issued, unless a renewal has failed or takes too long.

    What the role may not read is left out of the reasons.
    """
    if (state := _pending(api, certificate)) is None or (
        is_issued(certificate) and _is_on_time(api, certificate, state)
    ):
        return None
    namespace, name, reference = *_names(certificate), at(certificate, "spec", "issuerRef")
    kind = at(reference, "kind") or "Issuer"
    with suppress(ForbiddenError):
        is_ours = kind in ISSUER_KINDS and at(reference, "group") in (None, "cert-manager.io")
        if is_ours and (trouble := issuer_trouble(api, IssuerKey.of(kind, namespace, at(reference, "name")))):
            return trouble
    reasons = _without_solver(api, namespace, state) or state.reasons
    advice = [text for pattern, text in _ADVICE.items() if any(re.search(pattern, each) for each in reasons)]
    if state.failed:
        advice.append(f"cert-manager waits an hour or more; to try again now, run `cmctl renew -n {namespace} {name}`.")
    return Trouble([_cleaned(reason) for reason in reasons], " ".join(advice), state.failed)


def not_issued(api: Api, certificate: Object) -> Cause | None:
    """The same as the cause of a wait. It may always heal, as the hook or the timeout ends that."""
    if not certificate or is_issued(certificate) or not (trouble := trouble_of(api, certificate)):
        return None
    first, *more = trouble.lines
    text = f"the certificate is not issued: {first}"
    return Cause(Kind.CERTIFICATE, "/".join(_names(certificate)), text, _since(certificate), True, tuple(more))


def expiry_of(certificate: Object) -> datetime | None:
    """None unless it is issued, as a temporary certificate has a date too."""
    text = at(certificate, "status", "notAfter")
    return datetime.fromisoformat(text) if text and at(certificate, "status", "revision") else None


def _pending(api: Api, certificate: Object) -> Pending | None:
    def listed(path: str) -> list[Object]:
        try:
            return api.listed(path)
        except ForbiddenError:
            return []

    return pending(certificate, listed)


def _is_on_time(api: Api, certificate: Object, state: Pending) -> bool:
    has_failed = state.failed or at(certificate, "status", "failedIssuanceAttempts")
    return not has_failed and api.now - _since(certificate) < USUAL_RENEWAL


def _without_solver(api: Api, namespace: str, state: Pending) -> list[str]:
    """cert-manager says only in an event of the order that no solver fits."""
    orders = {name for each in state.reasons for name in re.findall(r"issuance from order \S+/([-.\w]+)", each)}
    events = events_in(api, namespace) if orders else []
    return [each.message for each in events if each.name in orders and each.warning][-1:]


def _names(certificate: Object) -> tuple[str, str]:
    return certificate["metadata"]["namespace"], certificate["metadata"]["name"]


def _since(certificate: Object) -> datetime:
    began = condition(certificate, "Issuing").get("lastTransitionTime")
    return datetime.fromisoformat(began or certificate["metadata"]["creationTimestamp"])


def _cleaned(text: str) -> str:
    """Go's error repeats a challenge's long URL, which would push the cause out of the line."""
    text = re.sub(r"'(\S+)': Get \"\1\":", r"'\1':", " ".join(text.split()))
    return safe(without_shapes(text).rstrip(": "))
