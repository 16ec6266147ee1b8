"""The middlewares that check who a client is."""

import itertools
import re
from urllib.parse import urlsplit

from constructs_lib.ingress.router.backends import transport
from constructs_lib.ingress.router.cluster import Snapshot, Unservable
from constructs_lib.ingress.router.config import Config, digest
from constructs_lib.ingress.router.rules import call
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import AuthServer, Login
from constructs_lib.routing.syntax import HEADER_NAME, is_local, users_in

_ITSELF = f"http://127.0.0.1:{traefik.PROBE_PORT}"
_CERTIFICATE = "X-Forwarded-Tls-Client-Cert"
_NOT_SIGNED_IN = 597  # no app answers this, so an app's own 401 is not taken for that of the auth server
_ASKING = {"trustForwardHeader": True, "preserveLocationHeader": True, "maxResponseBodySize": 2**20}


def basic_auth(config: Config, snapshot: Snapshot, login: Login) -> list[str]:
    try:
        users = users_in(snapshot.secret(login["secret"]))
    except ValueError as error:
        raise Unservable(
            "the key {key} of the Secret {namespace}/{name} ".format_map(login["secret"]) + str(error)
        ) from None
    body = {"basicAuth": {"users": users, "realm": login["realm"], "removeHeader": True}}
    return [config.add("http.middlewares", f"basicAuth-{digest(login)}", body)]


def forward_auth(config: Config, server: AuthServer, *, behind_proxy: bool) -> list[str]:
    if is_local(urlsplit(server["url"]).hostname or "localhost"):
        raise Unservable("its auth server is the controller's own pod or node")
    # The auth server decides by these headers, and a trusted proxy passes on those that a client made up.
    forged = ["X-Forwarded-Uri", "X-Forwarded-Method", *(["X-Forwarded-Host"] if behind_proxy else [])]
    forged += [each for name in server.get("headers", ()) for each in _spellings(name) if each != name]
    chain = [config.middleware("headers", customRequestHeaders=dict.fromkeys(forged, ""))]
    asking = {**_ASKING, "authResponseHeaders": server.get("headers")}
    if "sign_in" not in server:
        tls = {"insecureSkipVerify": True} if "service" in server else None  # as for any other Service
        return [*chain, config.middleware("forwardAuth", address=server["url"], tls=tls, **asking)]
    return [
        *chain,
        _redirecting(config, server["sign_in"]),
        config.middleware("forwardAuth", address=_relay(config, server), **asking),
    ]


def _spellings(name: str) -> list[str]:
    """CGI, WSGI and PHP read X_User and X.User as X-User, so a client's header must go in each spelling."""
    if not HEADER_NAME.fullmatch(name):
        raise Unservable("it passes a header whose name is not one")
    first, *words = re.split("[-_.]", name, maxsplit=6)
    return [first + "".join(rest) for rest in itertools.product(*([mark + word for mark in "-_."] for word in words))]


def _relay(config: Config, server: AuthServer) -> str:
    """Returns a URL in this pod that answers as the auth server does, but with _NOT_SIGNED_IN for its 401."""
    name, parts = f"auth-{digest(server)}", urlsplit(server["url"])
    balancer = {
        "servers": [{"url": f"{parts.scheme}://{parts.netloc}"}],
        "passHostHeader": False,
        "serversTransport": transport(config, insecureSkipVerify="service" in server),
    }
    chain = [_renumbering(config, 401, _NOT_SIGNED_IN), config.middleware("replacePath", path=parts.path or "/")]
    config.local(name, call("Path", f"/{name}"), chain, config.add("http.services", name, {"loadBalancer": balancer}))
    return f"{_ITSELF}/{name}{'?' * bool(parts.query)}{parts.query}"


def _redirecting(config: Config, sign_in: str) -> str:
    """Traefik's own authSigninURL cannot say where the client wanted to go. An error page can."""
    name = f"sign-in-{digest(sign_in)}"
    target = f"{sign_in.replace('$', '$$')}{'&' if '?' in sign_in else '?'}rd="
    is_https = call("Header", "X-Forwarded-Proto", "https")  # also when a trusted proxy has ended TLS
    for scheme, condition in (("https", is_https), ("http", f"!{is_https}")):
        redirect = config.middleware(
            "redirectRegex", regex=r"^[^?]*\?https?(.*)$", replacement=f"{target}{scheme}${{1}}"
        )
        config.local(f"{name}-{scheme}", f"{call('Path', f'/{name}')} && {condition}", [redirect])
    itself = config.add(
        "http.services", "itself", {"loadBalancer": {"servers": [{"url": _ITSELF}], "passHostHeader": False}}
    )
    return _renumbering(config, _NOT_SIGNED_IN, 302, itself, f"/{name}?{{url}}")


def _renumbering(config: Config, status: int, new: int, service: str = traefik.NOTHING, page: str = "/") -> str:
    return config.middleware(
        "errors", status=[str(status)], statusRewrites={str(status): new}, service=service, query=page
    )


def client_certificate(config: Config) -> list[str]:
    """Refuses a request that came without a certificate, and passes that to the app.

    TLS checks it. But if another Ingress has the same host, Traefik drops the host's TLS options and asks for none.
    """
    has_one = call("HeaderRegexp", _CERTIFICATE, ".")
    config.local("certificate", f"Path(`/certificate`) && {has_one}", [_renumbering(config, 418, 200)])
    config.local("no-certificate", f"Path(`/certificate`) && !{has_one}", [config.refusing(403)])
    return [
        config.middleware("headers", customRequestHeaders={_CERTIFICATE: "", f"{_CERTIFICATE}-Info": ""}),
        config.middleware("passTLSClientCert", pem=True, info={"subject": {"commonName": True}, "sans": True}),
        config.middleware("forwardAuth", address=f"{_ITSELF}/certificate", **_ASKING),
    ]
