"""Turns one call of `publish` or `redirect` into a Route."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from constructs import Construct

from constructs_lib.acme.certificate import Certificate, certificate_for
from constructs_lib.acme.existing import Issuer
from constructs_lib.acme.issuer import AcmeIssuer
from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name
from constructs_lib.checks.errors import Call, ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.host_name import parse_host
from constructs_lib.ingress.backend import Backend, backends, site_of
from constructs_lib.ingress.guards import ForwardAuth
from constructs_lib.ingress.options import Options, RouteDefaults
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.route_path import parse_path
from constructs_lib.ingress.settings import HTTP_PORT, Settings
from constructs_lib.ingress.targets import ExternalService, Passthrough, Split
from constructs_lib.ingress.text import check_url
from constructs_lib.kube.refs import SecretRef, ServicePort
from constructs_lib.resources.secret import Secret
from constructs_lib.routing.behaviour import Behaviour, Target
from constructs_lib.synth.service_ref import ServiceRef
from constructs_lib.synth.site import Site

StoredTls = str | Secret | SecretRef | Certificate
Tls = StoredTls | Issuer | AcmeIssuer
_WITH_PASSTHROUGH = {"path", "passthrough", "allow", "unguarded", "external"}
_ARGUMENTS = {"basic_auth": "auth", "forward_auth": "auth", "match": "path", "ignore_case": "path", "split": "a Split"}


@dataclass(frozen=True)
class Draft:
    """A route that has no name yet, with what its release waits for."""

    route: Route
    site: Site
    """The stack that deploys it."""
    services: tuple[ServiceRef, ...]
    """The one that it moves with, and then the others that it needs. Empty if it needs none."""


def published(call: Call, given: Mapping[str, Any], settings: Settings, defaults: RouteDefaults, home: Site) -> Draft:
    """`given` has the arguments of `publish`, and `home` is the controller's stack."""
    draft = drafted(call, given, settings.namespace, defaults, home)
    _check_against(settings, draft.route.behaviour, draft.route.host)
    return draft


def drafted(call: Call, given: Mapping[str, Any], own_namespace: str, defaults: RouteDefaults, home: Site) -> Draft:
    """Makes the checks that hold whatever serves the route. `own_namespace` and `home` are those of that server."""
    target, passthrough = given["service"], isinstance(given["tls"], Passthrough)
    services = [each for each, _ in target.weights] if isinstance(target, Split) else [target]
    services = [] if isinstance(target, ExternalService) else services
    site, *_ = [site_of(service, home) for service in services] or [home]
    namespace = services[0].namespace if services else own_namespace
    with Problems() as problems:
        with problems.catching():
            backend, reaches = _backend(target, services, given["service_port"], namespace)
        with problems.catching():
            tls = None if passthrough else _route_certificate(given, namespace, site)
        path = None
        with problems.catching():
            path = parse_path(given["path"], exact=given["exact"])
        with problems.catching():
            host = parse_host(given["host"])
        options = Options.among(given).over(defaults, own_namespace, passthrough=passthrough)
        if path is not None:
            behaviour = options.behaviour(path, namespace=namespace, home=own_namespace, domain=home.cluster.domain)
    behaviour.update(reaches)
    if passthrough:
        behaviour["passthrough"] = True
    if "backend_ca" in behaviour and isinstance(target, Split) and "backend_name" not in behaviour:
        raise ConfigError("backend_ca needs one name for all the Services of a Split; pass backend_name=")
    if "backend_ca" in behaviour:
        usual = target.host if isinstance(target, ExternalService) else f"{backend.name}.{namespace}.svc"
        behaviour.setdefault("backend_name", usual)
    if isinstance(options.auth, ForwardAuth) and isinstance(options.auth.service, ServiceRef):
        site_of(options.auth.service, home)
        services.append(options.auth.service)
    route = Route(
        call=call,
        name="",
        host=host,
        behaviour=behaviour,
        annotations=options.annotations or {},
        backend=backend,
        tls=tls,
        redirect=given["redirect"],
    )
    return Draft(route, site, tuple(services))


def redirected(call: Call, given: Mapping[str, Any], settings: Settings, home: Site) -> Draft:
    """`given` has the arguments of `redirect`."""
    return drafted_redirect(call, given, settings.namespace, home)


def drafted_redirect(call: Call, given: Mapping[str, Any], namespace: str, home: Site) -> Draft:
    with Problems() as problems:
        check_url(problems, "to", given["to"])
        if given["keep_path"] and "?" in given["to"]:
            problems.add("to has a query, so the request's path cannot follow it; pass keep_path=False")
        with problems.catching():
            tls = _route_certificate(given, namespace, home)
        with problems.catching():
            path = parse_path(given["path"], exact=given["exact"])
        host = parse_host(given["host"])
    behaviour: Behaviour = {
        **path.keys,
        "redirect_to": {"url": given["to"], "permanent": given["permanent"], "keep_path": given["keep_path"]},
    }
    backend = Backend(namespace, "", ServicePort(HTTP_PORT))
    return Draft(
        Route(call=call, name="", host=host, behaviour=behaviour, backend=backend, tls=tls, redirect=False), home, ()
    )


def _backend(
    target: object, services: list[ServiceRef], service_port: int | str | None, namespace: str
) -> tuple[Backend, Any]:
    """Returns the Ingress's backend, and the keys of a Behaviour that say more about it."""
    if isinstance(target, ExternalService):
        if service_port is not None:
            raise ConfigError("service_port is for a Service; the ExternalService has its port")
        return Backend(namespace, "", ServicePort(target.port)), {
            "external": {"host": target.host, "port": target.port}
        }
    chosen = [backends(service, service_port, ["TCP"])[0] for service in services]
    if not isinstance(target, Split):
        return chosen[0], {}
    split: list[Target] = [
        {"service": each.name, "port": each.port.name or each.port.port, "weight": weight}
        for each, (_, weight) in zip(chosen, target.weights, strict=True)
    ]
    if any(is_token(each["port"]) for each in split):
        raise ConfigError("a port in the Split is known only to Terraform; give it a name, or write its number")
    return chosen[0], {"split": split}


def _check_against(settings: Settings, behaviour: Behaviour, host: str) -> None:
    """Refuses what no engine could do with that controller's settings."""
    passthrough = "passthrough" in behaviour
    with Problems() as problems:
        check_passthrough(problems, behaviour, host, "controller")
        told = settings.proxy_protocol if passthrough else bool(settings.trusted_proxies)
        for argument in ("allow", "rate_limit"):
            if argument in behaviour and not (settings.sees_clients or told):
                behind = "proxy_protocol=True" if passthrough else "trusted_proxies="
                problems.add(
                    f"{argument} needs the client's address, but the controller sees a node's; "
                    f"give it keep_client_address=True, or {behind} if it is behind a proxy"
                )
        if settings.max_body_size and behaviour.get("max_body_size", 0) > settings.max_body_size.bytes:
            problems.add(
                f"max_body_size is above the controller's, {settings.max_body_size}, which holds for every request; "
                "move that one into route_defaults=RouteDefaults(max_body_size=...)"
            )


def check_passthrough(problems: Problems, behaviour: Behaviour, host: str, server: str) -> None:
    if "passthrough" not in behaviour:
        return
    if others := sorted({_ARGUMENTS.get(key, key) for key in behaviour.keys() - _WITH_PASSTHROUGH}):
        problems.add(
            f"with Passthrough the {server} cannot read requests, so it cannot have {', '.join(others)}; "
            "leave that to the app, and pass unguarded=True if it comes from route_defaults"
        )
    if behaviour["path"] != "/" or host.startswith("*"):
        problems.add("Passthrough takes one whole host; use no path and no wildcard")


def _route_certificate(given: Mapping[str, Any], namespace: str, site: Site) -> str | Issuer | None:
    if not isinstance(tls := given["tls"], AcmeIssuer):
        return certificate_source(tls, namespace, site)
    try:
        host = parse_host(given["host"])
    except ConfigError:  # the caller reports it
        return None
    return certificate_for(site, namespace, host, tls).secret_name


def certificate_source(tls: object, namespace: str, site: Site, argument: str = "tls") -> str | Issuer | None:
    """Checks a certificate for use in `namespace`, and returns the Issuer or the name of the Secret."""
    if tls is None or isinstance(tls, Issuer):
        return tls
    with Problems() as problems:
        if isinstance(tls, Secret | SecretRef | Certificate):
            kind = "Certificate" if isinstance(tls, Certificate) else "Secret"
            elsewhere = isinstance(tls, Construct) and tls.cluster.identity != site.cluster.identity
            if elsewhere or tls.namespace not in (None, namespace):
                problems.add(
                    f"{argument} is the {kind} {tls.namespace}/{tls.name}, but it must be where the Service is; "
                    f"declare it in the namespace {namespace} of the same cluster"
                )
            return tls.secret_name if isinstance(tls, Certificate) else tls.name
        if not isinstance(tls, str) or "\n" in tls:  # not quoted back, as it may be a key
            got = shown(tls) if isinstance(tls, bool) else f"{type_of(tls)}"
            raise ConfigError(f"{argument} is {got}; pass a Secret, the name of one, a Certificate or an issuer")
        if not is_token(tls):
            check_name(problems, argument, tls, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
    return tls
