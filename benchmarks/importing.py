"""How long `gatehouse import` takes, against reading the same YAML and against a tenth as many Ingresses."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import compare, target

INGRESSES = 2000
_KINDS = (
    {},
    {"proxy-body-size": "50m", "proxy-read-timeout": "600"},
    {"whitelist-source-range": "10.0.0.0/8", "auth-type": "basic", "auth-secret": "users"},
    {"auth-url": "http://sso.sso.svc:4180/oauth2/auth", "auth-signin": "https://sso.example.test/oauth2/start"},
    {"enable-cors": "true", "configuration-snippet": 'more_set_headers "X-Frame-Options: DENY";'},
    {"rewrite-target": "/$2"},
)
_INGRESS = """\
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app-{number}
  namespace: team-{team}
  annotations:
    cert-manager.io/cluster-issuer: letsencrypt
{annotations}spec:
  ingressClassName: nginx
  tls:
    - hosts: [{host}]
      secretName: host-{host}
  rules:
    - host: {host}
      http:
        paths:
{paths}"""
_PATH = """\
          - path: {}
            pathType: {}
            backend: {{service: {{name: app-{}, port: {{number: 80}}}}}}
"""
_READ = 'python -c \'from ruamel.yaml import YAML; list(YAML(typ="safe").load_all(open("all.yaml")))\''


def manifests(count: int) -> Iterator[str]:
    """Four Ingresses share a host, and each has two paths."""
    for number in range(count):
        kind = _KINDS[number % len(_KINDS)]
        end, path_type = ("(/|$)(.*)", "ImplementationSpecific") if "rewrite-target" in kind else ("", "Prefix")
        yield _INGRESS.format(
            number=number,
            team=number // 40,
            host=f"h{number // 4}.example.test",
            annotations="".join(f"    nginx.ingress.kubernetes.io/{name}: '{text}'\n" for name, text in kind.items()),
            paths="".join(_PATH.format(f"/{name}{number}{end}", path_type, number) for name in ("app", "api")),
        )


def run(scratch: Path) -> Iterator[bool]:
    (scratch / "all.yaml").write_text("".join(manifests(INGRESSES)))
    (scratch / "tenth.yaml").write_text("".join(manifests(INGRESSES // 10)))
    commands = {
        f"{INGRESSES:,} Ingresses, only read with ruamel.yaml and libyaml": _READ,
        f"{INGRESSES // 10:,} Ingresses, imported": "gatehouse import tenth.yaml 2> /dev/null",
        f"{INGRESSES:,} Ingresses, imported": "gatehouse import all.yaml 2> /dev/null",
    }
    read, tenth, whole = (cost.seconds for cost in compare(commands, scratch, 3).values())
    yield target("imported, seconds", whole, 10)
    yield target("imported / read, time", whole / read, 5)
    yield target("all / a tenth, time", whole / tenth, 10)
