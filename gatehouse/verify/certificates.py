"""Checks that each issuer is ready and each certificate is issued, and says why not."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from constructs_lib.acme.programs.pending import is_issued
from constructs_lib.contract import CERT_MANAGER_API, DeclaredCertificate, DeclaredRoute
from gatehouse.health.certificates import (
    NO_CERT_MANAGER,
    Trouble,
    certificate_of_secret,
    expiry_of,
    has_cert_manager,
    issuer_trouble,
    trouble_of,
)
from gatehouse.project import DeclaredStack
from gatehouse.review.edge.certificates import IssuerKey, is_staging, issuer_asked_by, listed
from gatehouse.verify.api import Api, ForbiddenError, Object
from gatehouse.verify.expiry import in_words
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.problem import Problem, ProblemKind


class Wanted(NamedTuple):
    """A certificate that the code asks cert-manager for."""

    namespace: str
    secret: str
    hosts: Sequence[str]
    issuer: IssuerKey | None
    name: str | None = None
    """That of the Certificate, unless cert-manager makes it for an Ingress."""

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.name or self.secret}"

    @classmethod
    def of(cls, declared: DeclaredCertificate) -> "Wanted":
        namespace, name = declared["namespace"], declared["issuer"]
        issuer = IssuerKey.of(declared["issuer_kind"], namespace, name) if name else None
        return cls(namespace, declared["secret"], declared["hosts"], issuer, declared["name"])

    @classmethod
    def of_route(cls, route: DeclaredRoute) -> "Wanted | None":
        tls, content = route["tls"], route["content"] or {}
        issuer = issuer_asked_by(route["namespace"], content.get("annotations"))
        return (
            cls(tls["namespace"], tls["secret"], [route["host"]], issuer) if issuer and tls and tls["secret"] else None
        )

    def read(self, api: Api) -> tuple[Object, Trouble | None]:
        """Returns the Certificate or an empty dict, and what is wrong. Raises ForbiddenError."""
        if not has_cert_manager(api):
            return {}, NO_CERT_MANAGER
        if self.name:
            found = api.get(CERT_MANAGER_API, "Certificate", self.namespace, self.name)
        else:
            found = certificate_of_secret(api, self.namespace, self.secret)
        if found:
            return found, trouble_of(api, found)
        if self.name:
            return {}, Trouble([f"The cluster has no Certificate {self.subject}"], "Deploy it.")
        advice = "Check that the route is deployed, and that cert-manager's pods are running."
        return {}, Trouble(["cert-manager has made no Certificate for the route's Ingress"], advice)


def wanted_by(stack: DeclaredStack) -> list[Wanted]:
    routes = (route for controller in stack.declared.get("ingress", []) for route in controller["routes"])
    wanted = [*filter(None, map(Wanted.of_route, routes)), *map(Wanted.of, stack.declared.get("certificates", []))]
    return list({(each.namespace, each.secret): each for each in wanted}.values())


def staging_by_secret(stacks: Sequence[DeclaredStack], context: str) -> dict[str, bool]:
    """For each Secret that a declared issuer fills, as namespace/name, whether that issuer is for staging."""
    here = [stack for stack in stacks if stack.context == context]
    servers = {
        IssuerKey.of("ClusterIssuer", "", issuer["name"]): issuer["server"]
        for stack in here
        for issuer in stack.declared.get("issuers", [])
    }
    wanted = (each for stack in here for each in wanted_by(stack))
    return {
        f"{w.namespace}/{w.secret}": is_staging(servers[w.issuer]) for w in wanted if w.issuer and w.issuer in servers
    }


def certificate_problems(live: LiveCluster, served: set[str], unchecked: list[str]) -> Iterator[Problem]:
    """`served` has the Secrets from which a route serves a valid certificate. Refusals are added to `unchecked`."""
    stack = live.stack
    for issuer in stack.declared.get("issuers", []):
        key = IssuerKey.of("ClusterIssuer", "", issuer["name"])
        try:
            if trouble := issuer_trouble(live.api, key):
                title = f"The {key} cannot issue certificates"
                yield Problem(ProblemKind.ISSUER, stack.id, key.name, title, trouble.reasons, trouble.advice)
        except ForbiddenError as error:
            unchecked.append(f"The {key} was not checked: {error}")
    for wanted in wanted_by(stack):
        try:
            found, trouble = wanted.read(live.api)
        except ForbiddenError as error:
            unchecked.append(f"The certificate {wanted.subject} was not checked: {error}")
            continue
        if trouble:
            yield _problem(stack, wanted, found, trouble, served)


def _problem(stack: DeclaredStack, wanted: Wanted, found: Object, trouble: Trouble, served: set[str]) -> Problem:
    what, kind = f"The certificate {wanted.subject} for {listed(wanted.hosts)}", ProblemKind.RENEWAL
    if found and is_issued(found):
        expires = expiry_of(found)
        title = f"{what} is not being renewed" + (f", and expires on {in_words(expires)}" if expires else "")
    elif not found and not wanted.name and f"{wanted.namespace}/{wanted.secret}" in served:
        title = f"{what} is valid, but nothing renews it"
    else:
        kind, title = ProblemKind.CERTIFICATE, f"{what} is not issued"
    return Problem(kind, stack.id, wanted.subject, title, trouble.reasons, trouble.advice, kind is ProblemKind.RENEWAL)


def staging_problems(stack: DeclaredStack, declared: dict[str, bool], seen: dict[str, str]) -> Iterator[Problem]:
    """`declared` is from `staging_by_secret`. `seen` has a host for each Secret that serves one for staging."""
    ours = {f"{each.namespace}/{each.secret}": listed(each.hosts) for each in wanted_by(stack)}
    for secret, hosts in ({name: ours[name] for name in ours if declared.get(name)} | seen).items():
        title = f"The certificate for {hosts} is from a staging server, so no client trusts it"
        if declared.get(secret) is False:
            advice = "Its issuer is no longer for staging, so have it issued again with `cmctl renew`."
        else:
            advice = "When the setup works, use a production issuer, as by removing staging=True."
        yield Problem(ProblemKind.STAGING, stack.id, secret, title, (), advice, declared.get(secret) is not False)
