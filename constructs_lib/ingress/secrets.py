"""The Secrets that a controller and its routes read, and what synth can tell about those that the app declares."""

from collections.abc import Iterator

from constructs_lib.acme.certificate import declared_certificate
from constructs_lib.acme.existing import Issuer
from constructs_lib.acme.issuer import issuer_of
from constructs_lib.checks.errors import ConfigError
from constructs_lib.ingress.calls import StoredTls, certificate_source
from constructs_lib.ingress.hosts import Refuse
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.text import known
from constructs_lib.kube.certificates import certificates_in, is_other_key, names_in
from constructs_lib.resources.secret import TLS_KEYS, Secret, declared_secret
from constructs_lib.routing.behaviour import secrets_of
from constructs_lib.routing.paths import covers
from constructs_lib.routing.syntax import users_in
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.release import Release
from constructs_lib.synth.site import Site


def default_certificate(arguments: Arguments, given: object) -> str | None:
    """Checks the argument `default_tls`, and returns the name of its Secret."""
    if isinstance(given, StoredTls):  # another type has been reported already
        with arguments.catching():
            name = str(certificate_source(given, arguments.namespace, arguments.site, "default_tls"))
            return name if known(arguments, "default_tls", name) else None
    return None


def order_after_certificate(release: Release, name: str | None) -> None:
    """A controller's pods do not become ready without their default certificate."""
    site = release.owner._site
    if name and (secret := declared_secret(site, release.owner.namespace, name)):
        if mistake := _tls_mistake(secret, "default_tls"):
            raise ConfigError(mistake)
        site.coordinator.order(release.resource, after=secret.resource)
    if name and (certificate := declared_certificate(site, release.owner.namespace, name)):
        why = f"{release.owner.node.path} needs its default certificate, which needs its issuer"
        site.coordinator.order(release.resource, after=certificate._before(release.owner), why=why)


class DefaultCertificate:
    def __init__(self, site: Site, namespace: str, name: str | None) -> None:
        self._site, self._namespace, self.name = site, namespace, name

    @property
    def _names(self) -> list[str] | None:
        if certificate := declared_certificate(self._site, self._namespace, self.name or ""):
            return list(certificate.hosts)
        secret = declared_secret(self._site, self._namespace, self.name or "")
        return names_in(secret._content("tls.crt") or b"") if secret else None

    @property
    def issued(self) -> TerraformResource | None:
        """The resource that waits until cert-manager has issued it, if the app declares it as a Certificate."""
        certificate = declared_certificate(self._site, self._namespace, self.name or "")
        return certificate._issued if certificate else None

    def covers(self, host: str) -> bool:
        """A certificate that synth cannot read is taken to cover every host."""
        return self.name is not None and ((names := self._names) is None or any(covers(each, host) for each in names))

    def lacks(self, host: str) -> str:
        return f"default_tls is for {', '.join(self._names or ()) or 'no DNS name'}, and not for {host}"


def needed_secrets(site: Site, route: Route, refuse: Refuse) -> Iterator[TerraformResource]:
    """Checks the Secrets of the app that a route reads, and yields the resources that fill them."""
    if isinstance(route.tls, Issuer) and (issuer := issuer_of(site, route.tls)):
        yield from (each.resource for each in issuer._ready_for(route.host))
    if isinstance(route.tls, str) and (certificate := declared_certificate(site, route.backend.namespace, route.tls)):
        if not certificate._covers(route.host):
            refuse(
                route, f"{certificate.node.path} is for {', '.join(certificate.hosts)}; add {route.host} to its hosts"
            )
        yield certificate._issued
    if isinstance(route.tls, str) and (secret := declared_secret(site, route.backend.namespace, route.tls)):
        if mistake := _tls_mistake(secret, "tls"):
            refuse(route, mistake)
        yield secret.resource
    for argument, ref in secrets_of(route.behaviour).items():
        if secret := declared_secret(site, ref["namespace"], ref["name"]):
            if ref["key"] not in secret.keys:
                refuse(route, f"{secret.node.path} has no key {ref['key']}; add it for {argument}=")
            elif (content := secret._content(ref["key"])) is not None and (mistake := _mistake_in(content, argument)):
                refuse(route, f"the file for the key {ref['key']} of {secret.node.path} {mistake}")
            yield secret.resource


def _tls_mistake(secret: Secret, argument: str) -> str | None:
    if missing := TLS_KEYS - set(secret.keys):
        return f"{secret.node.path} has no key {' or '.join(sorted(missing))}; add it for {argument}="
    certificate, key = secret._content("tls.crt"), secret._content("tls.key")
    if certificate and key and is_other_key(certificate, key):
        return f"tls.key of {secret.node.path} is not the key of the first certificate in tls.crt; renew both files"
    return None


def _mistake_in(content: bytes, argument: str) -> str | None:
    if argument != "auth":
        return None if certificates_in(content) else f"has no certificate; give {argument}= a CA in PEM form"
    try:
        users_in(content)
    except ValueError as error:
        return f"{error}; write it with htpasswd -B"
    return None
