"""Edits to routes. Each is made on a host of its own, so that one pair of synths reviews them all."""

import re

from constructs_lib import (
    BasicAuth,
    ClusterStack,
    Cors,
    ExternalService,
    ForwardAuth,
    IngressController,
    Issuer,
    Passthrough,
    RateLimit,
    SecretRef,
    ServiceRef,
    Split,
)
from gatehouse.review.judge import judge
from gatehouse.review.sources.code import compare_apps
from tests.support.project import Project

ENGINES = ("traefik", "ingress-nginx")
WEB, SSO = ServiceRef("web", "apps", [80]), ServiceRef("sso", "id", [4180])
LOGIN = {"auth": BasicAuth(SecretRef("users", "auth"))}
CA = SecretRef("ca", "ca.crt")
TLS = {"tls": "tls", "redirect": False}
OFFICE = {"allow": ["10.1.0.0/16"]}
PASSWORD = "a password from the key auth of Secret apps/users"


def controller(stack, engine, name="public", **settings):
    settings = {"keep_client_address": True, **settings}
    return IngressController(stack, name, namespace="edge", engine=engine, **settings)


def publish(public, host, routes):
    """`routes` has the arguments of one call, or a list of those. With `to`, the call is `redirect`."""
    for route in [routes] if isinstance(routes, dict) else routes:
        if "to" in route:
            public.redirect(host, **route)
        else:
            public.publish(**{"service": WEB, **route}, host=host)


def sso(**more):
    return {"auth": ForwardAuth(SSO, "/oauth2/auth", **more)}


def own(name):
    """On ingress-nginx, a split or a sticky session belongs to the Service."""
    return {"service": ServiceRef(name, "apps", [80])}


def split(name, first, second):
    return {"service": Split([(own(name)["service"], first), (own(f"{name}2")["service"], second)])}


NEW = "CHECK @: newly public through the ingress public to"
# By host: the routes before, the routes after, and the review, with @ for the host.
EDITS = {
    "login-added": ({}, LOGIN, [f"@: needs {PASSWORD}"]),
    "login-removed": (LOGIN, {}, [f"CHECK @: no longer needs {PASSWORD}"]),
    "other-users": (
        LOGIN,
        {"auth": BasicAuth(SecretRef("guests", "auth"), "Guests")},
        [
            f"CHECK @: needs a password from the key auth of Secret apps/guests, in place of {PASSWORD}; realm "
            "Restricted -> Guests"
        ],
    ),
    "sso-added": (
        {},
        sso(headers=["X-User"], sign_in="https://id.test/start"),
        [
            "@: needs a login that id/sso:4180/oauth2/auth checks; sends clients to https://id.test/start to "
            "sign in; passes X-User from the login to the app"
        ],
    ),
    "sso-header": (
        sso(headers=["X-User"]),
        sso(),
        ["CHECK @: no longer takes X-User from the login, so a client can send its own"],
    ),
    "list-added": ({}, OFFICE, ["@: allows only 10.1.0.0/16"]),
    "list-removed": (OFFICE, {}, ["CHECK @: now allows every address, and not only 10.1.0.0/16"]),
    "list-wider": (OFFICE, {"allow": ["10.0.0.0/8"]}, ["CHECK @: now allows 10.0.0.0/8, and not only 10.1.0.0/16"]),
    "list-all": (
        OFFICE,
        {"allow": ["0.0.0.0/0"]},
        ["CHECK @: now allows every IPv4 address, and not only 10.1.0.0/16"],
    ),
    "list-other": (
        OFFICE,
        {"allow": ["192.0.2.7", "2001:db8::/32"]},
        ["CHECK @: now also allows 192.0.2.7, 2001:db8::/32; no longer allows 10.1.0.0/16"],
    ),
    "list-narrower": (OFFICE, {"allow": ["10.1.2.0/24"]}, ["@: no longer allows 10.1.0.0/16, except 10.1.2.0/24"]),
    "list-halves": (
        {"allow": ["10.1.0.0/17", "10.1.128.0/17"]},
        OFFICE,
        ["@: its allow-list is written another way, and covers the same addresses"],
    ),
    "ca-added": (
        TLS,
        {**TLS, "client_ca": CA},
        ["@: needs a client certificate from the CA in the key ca.crt of Secret apps/ca"],
    ),
    "ca-removed": ({**TLS, "client_ca": CA}, TLS, ["CHECK @: no longer needs a client certificate"]),
    "rate-lower": (
        {"rate_limit": RateLimit(per_second=5)},
        {"rate_limit": RateLimit(per_minute=5)},
        ["@: rate limit 5 requests a second -> 5 requests a minute"],
    ),
    "rate-higher": (
        {"rate_limit": RateLimit(per_minute=5)},
        {"rate_limit": RateLimit(per_second=5)},
        ["CHECK @: rate limit 5 requests a minute -> 5 requests a second"],
    ),
    "rate-removed": (
        {"rate_limit": RateLimit(per_second=5, burst=10)},
        {},
        ["CHECK @: no longer limits each client to 5 requests a second (10 at once)"],
    ),
    "hole": (
        LOGIN,
        [LOGIN, {"path": "/hooks", "unguarded": True}],
        [
            "CHECK @/hooks: published through the ingress public to apps/web, with no TLS; lacks the login "
            "that @ had; is marked unguarded"
        ],
    ),
    "wider-below": (
        OFFICE,
        [OFFICE, {"path": "/api", "allow": ["10.0.0.0/8"]}],
        [
            "CHECK @/api: published through the ingress public to apps/web, with no TLS; lacks the allow-list "
            "that @ had; allows only 10.0.0.0/8"
        ],
    ),
    "guarded-path": (
        {},
        [{}, {"path": "/admin", **LOGIN}],
        [f"@/admin: published through the ingress public to apps/web, with no TLS; needs {PASSWORD}"],
    ),
    "falls-through": (
        [{}, {"path": "/admin", **LOGIN}],
        {},
        [
            "CHECK @/admin: no longer published through the ingress public to apps/web; its requests now go to "
            "apps/web by the route @, without its login"
        ],
    ),
    "renamed-path": (
        {"path": "/admin", **LOGIN},
        {"path": "/manage"},
        [
            "CHECK @/manage: is now public, by a node port; published through the ingress public to apps/web, with "
            "no TLS; lacks the login that @/admin had",
            "@/admin: no longer published through the ingress public to apps/web",
        ],
    ),
    "exact": (
        {},
        [{}, {"path": "/up", "exact": True}],
        ["@/up (exact): published through the ingress public to apps/web, with no TLS"],
    ),
    "regex": (
        [{}, {"path": "/docs"}],
        [{}, {"path": "/docs"}, {"path": re.compile("/v1/(.*)"), "rewrite": "/v2/$1"}],
        [
            "@/v1/(.*) (a regular expression): published through the ingress public to apps/web, with no TLS; "
            "rewrites the path to /v2/$1"
        ],
    ),
    "strip": (
        {"path": "/api"},
        {"path": "/api", "strip_prefix": True},
        ["CHECK @/api: the public can now ask the app for /*; strips /api from the path"],
    ),
    "split-added": (
        own("a"),
        split("a", 9, 1),
        ["CHECK @: now opens apps/a2 to the public; now leads to apps/a (90%) and apps/a2 (10%), and not to apps/a"],
    ),
    "split-weights": (split("b", 90, 10), split("b", 0, 1), ["@: split apps/b 90% -> 0%, apps/b2 10% -> 100%"]),
    "redirect-new": (
        [],
        {"to": "https://a.test"},
        [f"{NEW} a permanent redirect to https://a.test that keeps the path, with no TLS"],
    ),
    "external": (
        {"service": ExternalService("192.0.2.9", 80)},
        {"service": ExternalService("nas.test", 8080)},
        ["CHECK @: now leads to nas.test:8080 outside the cluster, and not to 192.0.2.9:80 outside the cluster"],
    ),
    "passthrough": ([], {"tls": Passthrough()}, [f"{NEW} apps/web, with TLS passed through to the app"]),
    "passthrough-on": ({"tls": "tls"}, {"tls": Passthrough()}, ["CHECK @: passes TLS through to the app"]),
    "tls-lost": ({"tls": "tls", **LOGIN}, LOGIN, ["CHECK @: loses its TLS; no longer redirects to HTTPS"]),
    "issuer": (
        [],
        {"tls": Issuer("acme"), "redirect": False},
        [f"{NEW} apps/web, with TLS; asks the ClusterIssuer acme for its certificate; does not redirect to HTTPS"],
    ),
    "cors-added": (
        {},
        {"cors": Cors(["*"], methods=["GET"], headers=["X-A"])},
        [
            "CHECK @: lets pages from any origin call it; CORS allows calls with the methods GET, with the "
            "headers X-A, cached for 600 s"
        ],
    ),
    "cors-wider": (
        {"cors": Cors(["https://a.test"])},
        {"cors": Cors(["https://b.test"], credentials=True)},
        [
            "CHECK @: CORS now allows calls from https://b.test; CORS now allows cookies; CORS no longer "
            "allows calls from https://a.test"
        ],
    ),
    "headers": (
        {"response_headers": {"X-Frame-Options": "DENY", "X-A": "1"}},
        {"response_headers": {"X-A": "2", "Server": None}, "request_headers": {"Host": "in.test"}},
        [
            "CHECK @: no longer sets the response header X-Frame-Options; sets the request header Host to "
            "in.test; removes the response header Server; the response header X-A 1 -> 2"
        ],
    ),
    "limits": (
        {"max_body_size": "1M"},
        {"max_body_size": "200M", "timeout": 30},
        ["@: body limit 1 MiB -> 200 MiB; gives the app 30 s to answer"],
    ),
    "sticky": (
        own("cart"),
        {**own("cart"), "sticky": True},
        ["@: keeps each client on one pod"],
    ),
    "grpc": ({"tls": "tls"}, {"tls": "tls", "protocol": "grpc"}, ["@: speaks gRPC to the app"]),
    "backend-ca": (
        {"protocol": "https", "backend_ca": CA},
        {"protocol": "http"},
        ["CHECK @: speaks HTTP to the app, and not HTTPS; no longer checks the app's certificate"],
    ),
    "annotation": (
        {"annotations": {"a.test/x": "1"}, **OFFICE},
        {"annotations": {"a.test/y": "2"}, **OFFICE},
        ["CHECK @: has the annotation a.test/y set to 2; annotation a.test/x 1 -> none"],
    ),
    "*.wildcard": ({}, OFFICE, ["@: allows only 10.1.0.0/16"]),
}


def reviewed_in_two_stacks(folder, build):
    """The review of `build(1, one, two)` against `build(0, one, two)`, where `one` and `two` are stacks."""
    folders = []
    for side in (0, 1):
        (folder / str(side)).mkdir()
        project = Project(folder / str(side))

        def app(app, side=side, project=project):
            build(side, *(ClusterStack(app, id, cluster=project.offline) for id in ("one", "two")))

        folders.append({id: project.stack_folder(id) for id in project.synth(app)})
    return judge(compare_apps(*folders), "code")
