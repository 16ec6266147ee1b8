"""The middlewares of one route, in the order in which a request meets them."""

import re
from collections.abc import Mapping, Sequence

from constructs_lib.ingress.router import logins
from constructs_lib.ingress.router.cluster import Snapshot, Unservable
from constructs_lib.ingress.router.config import Config
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import Behaviour, CrossOrigin, Redirect
from constructs_lib.routing.paths import Path
from constructs_lib.routing.syntax import GROUP, HEADER_NAME


def chain(
    config: Config, snapshot: Snapshot, behaviour: Behaviour, *, proxies: Sequence[str], counts_body: bool
) -> list[str]:
    """`proxies` is empty for a request that comes straight from its client."""
    path, names = Path.of(behaviour), list[str]()
    client = {"excludedIPs": list(proxies)} if proxies else None  # the last address in X-Forwarded-For that is no proxy
    if behaviour.get("redirect"):
        names.append(traefik.TO_HTTPS)
    if headers := behaviour.get("response_headers"):
        names.append(config.middleware("headers", customResponseHeaders=_headers(headers)))
    if "allow" in behaviour:
        names.append(config.middleware("ipAllowList", sourceRange=allowed(behaviour), ipStrategy=client))
    if "client_ca" in behaviour:
        names += logins.client_certificate(config)
    if "cors" in behaviour:  # before the login, as a preflight request has no credentials
        names.append(_cross_origin(config, behaviour["cors"]))
    if rate := behaviour.get("rate_limit"):  # before the login, so that it also limits guesses
        limits = {"average": rate["count"], "period": f"{min(rate['seconds'], 10**6)}s", "burst": rate["burst"]}
        names.append(config.middleware("rateLimit", **limits, sourceCriterion={"ipStrategy": client}))
    if "basic_auth" in behaviour:
        names += logins.basic_auth(config, snapshot, behaviour["basic_auth"])
    if "forward_auth" in behaviour:
        names += logins.forward_auth(config, behaviour["forward_auth"], behind_proxy=bool(proxies))
    names += behaviour.get("middlewares", ())
    if counts_body:
        names.append(config.middleware("buffering", maxRequestBodyBytes=behaviour["max_body_size"]))
    if headers := behaviour.get("request_headers"):
        names.append(config.middleware("headers", customRequestHeaders=_headers(headers)))
    if behaviour.get("strip_prefix"):
        names.append(config.middleware("stripPrefix", prefixes=[path.text]))
    if "rewrite" in behaviour:
        replacement = GROUP.sub(r"${\1}", behaviour["rewrite"])
        names.append(config.middleware("replacePathRegex", regex=f"{path.regex}.*", replacement=replacement))
    if "redirect_to" in behaviour:
        names += [_redirect(config, path, behaviour["redirect_to"]), traefik.CLOSED]
    return names


def allowed(behaviour: Behaviour) -> list[str]:
    if not behaviour["allow"]:
        raise Unservable("its allow-list is empty")
    return behaviour["allow"]


def _headers(headers: Mapping[str, str | None]) -> dict[str, str]:
    if not all(map(HEADER_NAME.fullmatch, headers)):
        raise Unservable("it sets a header whose name is not one")
    return {name: text or "" for name, text in headers.items()}


def _cross_origin(config: Config, cors: CrossOrigin) -> str:
    wild = [origin for origin in cors["origins"] if "://*." in origin]
    return config.middleware(
        "headers",
        accessControlAllowOriginList=[origin for origin in cors["origins"] if origin not in wild],
        accessControlAllowOriginListRegex=["^" + re.escape(each).replace(r"\*", "[-a-z0-9]+") + "$" for each in wild],
        accessControlAllowMethods=cors["methods"],
        accessControlAllowHeaders=cors["headers"],
        accessControlExposeHeaders=cors["expose_headers"],
        accessControlAllowCredentials=cors["credentials"],
        accessControlMaxAge=cors["max_age"],
        addVaryHeader=True,
    )


def _redirect(config: Config, path: Path, redirect: Redirect) -> str:
    """What is kept starts with "/" or "?", or follows a "/", so a client cannot make it part of the host."""
    prefix = f"(?:{re.escape(path.text.rstrip('/'))})?"
    if not redirect["keep_path"]:
        kept = ".*()"
    elif path.match != "prefix":
        kept = r"[^?]*(\?.*)?"
    else:
        kept = f"{prefix}/?(.*)" if redirect["url"].endswith("/") else f"{prefix}([/?].*)?"
    replacement = redirect["url"].replace("$", "$$") + "${1}"
    return config.middleware(
        "redirectRegex", regex=f"^https?://[^/?]*{kept}$", replacement=replacement, permanent=redirect["permanent"]
    )
