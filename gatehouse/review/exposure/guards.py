"""Reads the guards of our routes and of both engines as the same values, and finds those that are lost."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from constructs_lib.checks.arguments import short_hash
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import Behaviour
from constructs_lib.routing.foreign import NGINX, nginx_guards
from gatehouse.review.documents import items, mapping
from gatehouse.review.edge.addresses import Addresses
from gatehouse.review.exposure.values import Guard
from gatehouse.review.fields import show
from gatehouse.review.readers.route_guards import key_of, who_decides

# The kinds of Traefik middleware that keep nobody out. Any other that is not read below may.
_HARMLESS = frozenset(
    "addprefix buffering chain circuitbreaker compress contenttype errors grpcweb headers passtlsclientcert "
    "redirectregex redirectscheme replacepath replacepathregex retry stripprefix stripprefixregex".split()
)
_NEEDS = {
    "login": "needs a login",
    "client certificate": "needs a client certificate",
    "rate limit": "has a rate limit",
}


def member(value: Any, *path: str) -> Any:
    """Traefik ignores the case of a key."""
    for key in path:
        value = next((each for name, each in mapping(value).items() if name.lower() == key.lower()), None)
    return value


def listed(value: Any) -> list[str]:
    """Both engines take one text with commas for a list."""
    texts = value if isinstance(value, list) else str(value or "").split(",")
    return [text.strip() for text in map(str, texts) if text.strip()]


def allow_list(ranges: Iterable[object], place: str) -> Iterator[Guard]:
    """A list that has every IPv4 address is no guard."""
    if (addresses := Addresses.parse(ranges)) is None:
        yield Guard("allow-list", f"the addresses of {place}")
    elif not any(each.version == 4 and each.prefixlen == 0 for each in addresses.ranges):
        yield Guard("allow-list", str(addresses), tuple(map(str, addresses.ranges)))


def of_behaviour(behaviour: Behaviour) -> Iterator[Guard]:
    if "allow" in behaviour:
        yield from allow_list(behaviour["allow"], "its allow-list")
    if login := who_decides(behaviour):
        yield Guard("login", login)
    if "client_ca" in behaviour:
        yield Guard("client certificate", f"a client certificate from the CA in {key_of(behaviour['client_ca'])}")
    if "rate_limit" in behaviour:
        yield Guard("rate limit")


def of_nginx(annotations: Mapping[str, Any], config: Mapping[str, Any], namespace: str) -> list[Guard]:
    """`config` has the controller's own settings, which hold for each Ingress that does not say otherwise."""
    own = {name.removeprefix(NGINX): str(text) for name, text in annotations.items() if name.startswith(NGINX) and text}
    guards: list[Guard] = []
    for side in (own, config):
        if ranges := side.get("allowlist-source-range") or side.get("whitelist-source-range"):
            guards += allow_list(listed(ranges), "its allow-list")
            break
    if "auth-type" in own and "auth-secret" in own:
        secret = own["auth-secret"]
        guards.append(Guard("login", f"a password from Secret {secret if '/' in secret else f'{namespace}/{secret}'}"))
    if url := own.get("auth-url") or (own.get("enable-global-auth") != "false" and config.get("global-auth-url")):
        guards.append(Guard("login", f"a login that {show(url)} checks"))
    if own.get("satisfy") == "any" and len(guards) > 1:
        guards = [Guard("other", "any one of " + " or ".join(each.detail for each in guards))]
    if "auth-tls-secret" in own and own.get("auth-tls-verify-client", "on") == "on":
        guards.append(Guard("client certificate", f"a client certificate from the CA in {own['auth-tls-secret']}"))
    for denied in listed(own.get("denylist-source-range") or config.get("denylist-source-range")):
        guards.append(Guard("other", f"the refusal of {denied}"))
    for name in ("configuration-snippet", "server-snippet"):
        if nginx_guards({NGINX + name: own.get(name, "")}):
            guards.append(Guard("other", f"its {name} {short_hash(ascii(own[name]))[:6]}"))
    if any(own.get(name, "0") != "0" for name in ("limit-rps", "limit-rpm", "limit-connections")):
        guards.append(Guard("rate limit"))
    return guards


def of_middlewares(names: Iterable[str], known: Mapping[str, Any]) -> Iterator[Guard]:
    """`known` has each middleware's settings by its full name. A name with no provider is from the file."""
    waiting, seen = list(names), set()
    while waiting:
        name = waiting.pop()
        name += "@file" * ("@" not in name)
        if name in seen or name.startswith(traefik.OURS) or name == f"{traefik.TO_HTTPS}@file":
            continue
        seen.add(name)
        place = f"the middleware {name}"
        for kind, settings in (mapping(known.get(name)) or {"": None}).items():
            match kind.lower():
                case "chain":
                    waiting += listed(member(settings, "middlewares"))
                case "ipallowlist" | "ipwhitelist":
                    yield from allow_list(listed(member(settings, "sourceRange")), place)
                case "basicauth" | "digestauth":
                    yield Guard("login", f"a password from {place}")
                case "forwardauth":
                    yield Guard("login", f"a login that {show(member(settings, 'address'))} checks")
                case "ratelimit" | "inflightreq":
                    yield Guard("rate limit")
                case other if other not in _HARMLESS:
                    yield Guard("other", place)


def of_tls_options(name: object, known: Mapping[str, Any]) -> Iterator[Guard]:
    """Traefik asks for a client certificate through the TLS options that a router names."""
    full_name = f"{name or 'default'}" + "@file" * ("@" not in str(name))
    if member(known.get(full_name), "clientAuth", "clientAuthType") == "RequireAndVerifyClientCert":
        yield Guard("client certificate", f"a client certificate for the TLS options {full_name}")
    elif name and full_name not in known:
        yield Guard("other", f"the TLS options {full_name}")


def resource_name(reference: Any, namespace: str) -> str:
    """Traefik's name for a resource of its own, such as a Middleware, that another resource refers to."""
    name = str(member(reference, "name"))
    return name if "@" in name else f"{member(reference, 'namespace') or namespace}-{name}@kubernetescrd"


def with_full_names(spec: Any, namespace: str) -> Any:
    """A Middleware resource's settings, as they would be in a file."""
    if chained := items(member(spec, "chain", "middlewares")):
        return {"chain": {"middlewares": [resource_name(each, namespace) for each in chained]}}
    return spec


def lost(old: Sequence[Guard], new: Sequence[Guard]) -> list[Guard]:
    """The old guards that keep out someone whom the new ones may let in."""

    def is_kept(guard: Guard) -> bool:
        had = Addresses.parse(guard.addresses)
        lists = (Addresses.parse(each.addresses) for each in new if each.addresses)
        return guard in new or any(had and has and not has.beyond(had) for has in lists)

    return [guard for guard in old if not is_kept(guard)]


def in_words(guard: Guard, new: Sequence[Guard]) -> str:
    """Says that a guard is lost, and what takes its place."""
    instead = " and ".join(each.detail for each in new if each.kind == guard.kind and each != guard)
    if guard.kind == "allow-list":
        return f"now allows {instead or 'every address'}, and not only {guard.detail}"
    if guard.kind == "other":
        return f"is no longer guarded by {guard.detail}"
    return f"needs {instead}, in place of {guard.detail}" if instead else f"no longer {_NEEDS[guard.kind]}"
