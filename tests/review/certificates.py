"""One edge with certificates, in versions that are each synthesized once and reviewed against any other."""

from functools import cache

from constructs_lib import AcmeIssuer, Certificate, CoreDns, IngressController, Issuer
from gatehouse.review.judge import judge
from gatehouse.review.sources.code import compared
from tests.review.plans import lines_of
from tests.review.routes import WEB
from tests.support.project import Project, example_zone

HOSTS = ("example.test", "*.example.test")


def edge(stack, *, issuer=True, wildcard=HOSTS, default=True, deep=None, wiki=None, zone=(), chart=None, **more):
    """`deep` and `wiki` say where a public and a private host get their certificates."""
    records = example_zone()
    for record in (("*", "A", "192.0.2.7"), *zone):
        records.add(*record)
    dns = CoreDns(stack, "dns", namespace="dns", zones=[records], chart=chart, dnssec_keys=more.get("keys", ()))
    settings = {"email": "ops@example.test", "dns": dns, **(issuer if isinstance(issuer, dict) else {})}
    acme = AcmeIssuer(stack, "le", **settings) if issuer else None
    wild = (
        acme
        and wildcard
        and Certificate(stack, "wild", namespace="edge", hosts=wildcard, issuer=acme, wait=more.get("wait", True))
    )
    tls = default if isinstance(default, str) else wild if wild and default else None
    public = IngressController(stack, "public", namespace="edge", addresses=["192.0.2.1"], dns=dns, default_tls=tls)
    public.expose(dns.service, port=53)
    private = IngressController(stack, "private", namespace="inside", service_type="ClusterIP")
    public.publish(WEB, host="app.example.test")
    public.publish(WEB, host="a.b.example.test", tls=acme if deep == "issuer" else deep, redirect=bool(deep))
    private.publish(WEB, host="wiki.corp.example.test", tls=acme if wiki else None)


VERSIONS = {
    "none": {"issuer": False},
    "base": {},
    "unused": {"default": False},
    "deep": {"deep": "issuer"},
    "private": {"wiki": True},
    "more-hosts": {"wildcard": (*HOSTS, "*.b.example.test")},
    "staging": {"issuer": {"staging": True}},
    "other-server": {"issuer": {"server": "https://acme.example.test/dir"}},
    "outsider": {"issuer": {"name_servers": ["ns.other.test"]}},
    "no-wait": {"wait": False},
    "secret-stays": {"wildcard": (), "default": "wild"},
    "annotated": {"deep": Issuer("theirs", secret_name="deep")},
    "own-secret": {"deep": "deep"},
    "annotated-staging": {"deep": Issuer("theirs-staging", secret_name="deep")},
}


class Versions:
    def __init__(self, folder):
        self._folder = folder
        self.project = cache(self._project)

    def _project(self, name):
        return self.made(name, **VERSIONS[name])

    def made(self, name, **settings):
        project = Project(self._folder / name)
        project.folder.mkdir()
        project.synth_stack(lambda stack: edge(stack, **settings))
        return project

    def review(self, *sides):
        projects = (self.project(side) if isinstance(side, str) else side for side in sides)
        said = lines_of(judge([compared("edge", *(each.stack_folder() for each in projects))], "code"))
        return [line for line in said if not line.startswith("This compares code")]
