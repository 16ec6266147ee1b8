"""Says why cert-manager has not issued or renewed the certificate of a route."""

from collections.abc import Iterator

from constructs_lib.acme.programs.pending import is_issued
from constructs_lib.contract import DeclaredRoute
from gatehouse.health.certificates import certificate_of_secret, trouble_of
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.certificates import Wanted, wanted_by
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.routes.findings import Finding, Link


def issuance_findings(
    route: DeclaredRoute, live: LiveCluster, clusters: list[LiveCluster], *, fails: bool
) -> Iterator[Finding]:
    """`fails` says that the served certificate is not valid. If it is, a pending one is only noted."""
    if not (tls := route["tls"]) or not (secret := tls["secret"]):
        return
    stacks = (each.stack for each in clusters if each.stack.context == live.stack.context)
    declared = (
        w for stack in stacks for w in wanted_by(stack) if (w.namespace, w.secret) == (tls["namespace"], secret)
    )
    wanted: Wanted | None = next(declared, None)
    try:
        if wanted:
            found, trouble = wanted.read(live.api)
        else:
            found = certificate_of_secret(live.api, tls["namespace"], secret)
            trouble = trouble_of(live.api, found) if found else None
    except ForbiddenError as error:
        if wanted:
            yield Link.CERTIFICATE.not_asked(f"whether cert-manager has issued it: {error}")
        return
    if trouble:
        state = "renewed" if found and is_issued(found) else "issued"
        text = f"cert-manager has not {state} it: " + "\n".join(trouble.lines)
        yield Link.CERTIFICATE.failed(text) if fails else Link.CERTIFICATE.note(text)
