"""Turns the arguments of a `publish` call, and the controller's defaults, into the route's Behaviour."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from constructs_lib.checks.arguments import check_metadata, check_number
from constructs_lib.checks.errors import ConfigError, Problems, shown, value_problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.ingress.cors import Cors
from constructs_lib.ingress.guards import BasicAuth, ForwardAuth, RateLimit, networks
from constructs_lib.ingress.limits import MAX_TIMEOUT, BodySize
from constructs_lib.ingress.text import HOST, check_headers, known
from constructs_lib.kube.refs import SecretRef, ServicePort
from constructs_lib.routing.behaviour import ANNOTATION, AuthServer, Behaviour, Protocol, SecretKey
from constructs_lib.routing.paths import Path
from constructs_lib.routing.syntax import GROUP
from constructs_lib.routing.traefik import usual_scheme
from constructs_lib.synth.service_ref import chosen_ports

_ACCESS = ("allow", "auth", "client_ca")
_FRAMING = frozenset({"connection", "content-length", "transfer-encoding", "upgrade"})
_REWRITE = re.compile(r"/(?:[-\w.~/]|%[0-9A-Fa-f]{2}|\$[1-9])*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class RouteDefaults:
    """What each `publish` call on a controller gets, unless it passes that argument itself.

    Headers and annotations are merged by name. A call with `unguarded=True` gets none of `allow`, `auth` and
    `client_ca`. The Secrets that these name are in the controller's namespace.

    Args:
        allow: As for `publish`. Default: none.
        auth: As for `publish`. Default: none.
        client_ca: As for `publish`. Default: none.
        rate_limit: As for `publish`. Default: none.
        cors: As for `publish`. Default: none.
        request_headers: As for `publish`. Default: none.
        response_headers: As for `publish`. Default: none.
        max_body_size: As for `publish`. A gRPC route does not get it. Default: none.
        timeout: As for `publish`. Default: none.
        annotations: As for `publish`. Default: none.
    """

    allow: Sequence[str] | None = None
    auth: BasicAuth | ForwardAuth | None = None
    client_ca: SecretRef | None = None
    rate_limit: RateLimit | None = None
    cors: Cors | None = None
    request_headers: Mapping[str, str | None] | None = None
    response_headers: Mapping[str, str | None] | None = None
    max_body_size: int | str | None = None
    timeout: int | None = None
    annotations: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        with value_problems(self, None if type(self) is RouteDefaults else "") as problems:
            if self.allow is not None:
                if not self.allow:
                    problems.add("allow is empty, which would let nobody in; list addresses, or leave it out")
                vars(self)["allow"] = tuple(networks(problems, "allow", self.allow))
            for argument in ("request_headers", "response_headers"):
                headers = vars(self)[argument] = problems.keyed(argument, getattr(self, argument))
                check_headers(problems, argument, headers)
                for name, text in headers.items():
                    known(problems, f"{argument}[{name!r}]", text)
                    if str(name).lower() in _FRAMING:
                        problems.add(f"{argument} has {name}, which belongs to each connection; remove it")
                    elif argument == "request_headers" and str(name).lower() == "authorization" and text:
                        problems.add(f"{argument} sets {name}, whose value would be in every plan; remove it")
            BodySize.checked(problems, self.max_body_size)
            if self.timeout is not None and known(problems, "timeout", self.timeout):
                check_number(problems, "timeout", self.timeout, 1, MAX_TIMEOUT)
            vars(self)["annotations"] = check_metadata(problems, None, self.annotations).get("annotations", {})
            for key in {ANNOTATION, "kubernetes.io/ingress.class"} & set(self.annotations or ()):
                problems.add(f"annotations has {key}, but Gatehouse writes what that says; remove it")


@dataclass(frozen=True, kw_only=True)
class Options(RouteDefaults):
    """The arguments of a `publish` call that say what its route does."""

    unguarded: bool = False
    strip_prefix: bool = False
    rewrite: str | None = None
    protocol: Protocol | None = None
    backend_ca: SecretRef | None = None
    backend_name: str | None = None
    sticky: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def over(self, defaults: RouteDefaults, home: str, *, passthrough: bool) -> Self:
        """Fills in the controller's defaults. `home` is its namespace."""
        taken = {name: value for name, value in vars(defaults).items() if value and not getattr(self, name)}
        for name in ("request_headers", "response_headers", "annotations"):
            own = getattr(self, name)
            replaced = {key.lower() for key in own}
            taken[name] = {k: v for k, v in getattr(defaults, name).items() if k.lower() not in replaced} | own
        if isinstance(auth := taken.get("auth"), BasicAuth):
            taken["auth"] = replace(auth, users=replace(auth.users, namespace=auth.users.namespace or home))
        if ca := taken.get("client_ca"):
            taken["client_ca"] = replace(ca, namespace=ca.namespace or home)
        if self.protocol in ("grpc", "grpcs"):
            taken.pop("max_body_size", None)
        if passthrough:  # A guard that it cannot have is kept here, so that it is refused.
            taken = {name: value for name, value in taken.items() if name in _ACCESS}
        return replace(self, **{k: v for k, v in taken.items() if not (self.unguarded and k in _ACCESS)})

    def behaviour(self, path: Path, *, namespace: str, home: str, domain: str) -> Behaviour:
        """`namespace` is the route's, `home` the controller's, and `domain` the cluster's."""
        found = path.keys
        with Problems() as problems:

            def located(argument: str, ref: SecretRef) -> SecretKey:
                known(problems, argument, ref.name + ref.key)
                if ref.namespace not in (None, namespace, home):
                    problems.add(
                        f"{argument} has the Secret {ref.namespace}/{ref.name}, but a route reads Secrets only in "
                        f"its Service's namespace and its controller's; declare it in {namespace}"
                    )
                return {"namespace": ref.namespace or namespace, "name": ref.name, "key": ref.key}

            if isinstance(self.auth, BasicAuth):
                found["basic_auth"] = {"secret": located("auth", self.auth.users), "realm": self.auth.realm}
            elif self.auth:
                found["forward_auth"] = _auth_server(self.auth, domain)
            if self.client_ca:
                found["client_ca"] = located("client_ca", self.client_ca)
            if self.backend_ca:
                found["backend_ca"] = located("backend_ca", self.backend_ca)
            self._check_rewrite(problems, path)
            self._check_backend(problems)
            size = BodySize.checked(problems, self.max_body_size)
        if limit := self.rate_limit:
            count = limit.per_second or limit.per_minute or 1
            seconds = 1 if limit.per_second else 60
            found["rate_limit"] = {"count": count, "seconds": seconds, "burst": limit.burst or count}
        same = "unguarded strip_prefix rewrite request_headers response_headers timeout protocol backend_name sticky"
        rest: Any = {
            **{name: getattr(self, name) for name in same.split()},
            "allow": list(self.allow or ()),
            "max_body_size": size and size.bytes,
            "cors": self.cors and {k: list(v) if isinstance(v, tuple) else v for k, v in vars(self.cors).items()},
        }
        rest = {name: value for name, value in rest.items() if value}
        found.update(rest)
        return found

    def _check_rewrite(self, problems: Problems, path: Path) -> None:
        if self.strip_prefix and (path.match != "prefix" or path.text == "/" or self.rewrite is not None):
            problems.add(
                "strip_prefix needs a path such as '/api', which is not exact, and no rewrite; use one of them"
            )
        if self.rewrite is None or not known(problems, "rewrite", self.rewrite):
            return
        groups = re.compile(path.text).groups if path.match == "regex" else 0
        if not _REWRITE.fullmatch(self.rewrite):
            problems.add(f"rewrite is {shown(self.rewrite)}; write a path such as '/v2/$1', percent-encoded")
        elif path.match == "prefix":
            example = f"path=re.compile({path.text.rstrip('/') + '/(.*)'!r}), rewrite='/$1'"
            problems.add(f"rewrite would send all that is under {path} to one path; use strip_prefix, or {example}")
        elif (highest := max(map(int, GROUP.findall(self.rewrite)), default=0)) > groups:
            problems.add(f"rewrite has ${highest}, but path has {groups} groups; add the group in parentheses")

    def _check_backend(self, problems: Problems) -> None:
        if self.backend_ca and self.protocol not in ("https", "grpcs"):
            problems.add("backend_ca checks a TLS backend; pass protocol='https' or 'grpcs'")
        if self.backend_name is not None and known(problems, "backend_name", self.backend_name):
            if not self.backend_ca:
                problems.add("backend_name is the name that backend_ca checks; pass backend_ca= too")
            elif not re.fullmatch(HOST, self.backend_name, re.ASCII):
                problems.add(f"backend_name is {shown(self.backend_name)}; write a name in the backend's certificate")
        if self.max_body_size and self.protocol in ("grpc", "grpcs"):
            problems.add("max_body_size would stall gRPC, which gives no length; set the limit in the gRPC server")


def speaks_https(port: ServicePort) -> bool:
    return usual_scheme(port.port, port.name or "") == "https"


def _auth_server(auth: ForwardAuth, domain: str) -> AuthServer:
    server: AuthServer
    if isinstance(service := auth.service, str):
        server = {"url": service + (auth.path or "")}
    else:
        port, *_ = chosen_ports(service, auth.service_port, ["TCP"])
        origin = f"{'https' if speaks_https(port) else 'http'}://{service.name}.{service.namespace}.svc.{domain}"
        server = {"url": f"{origin}:{port.port}{auth.path or '/'}", "service": f"{service.namespace}/{service.name}"}
        if is_token(server["url"]):
            raise ConfigError("auth has a Service whose name or port is known only to Terraform; write them as text")
    if auth.headers:
        server["headers"] = list(auth.headers)
    if auth.sign_in:
        server["sign_in"] = auth.sign_in
    return server
