"""Checks the arguments of an AcmeIssuer and a Certificate. The API server would drop a misspelt field with no word."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from constructs_lib import contract
from constructs_lib.checks.errors import ConfigError, Problems, nearest, shown
from constructs_lib.checks.files import read_bytes, user_path
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.host_name import parse_host
from constructs_lib.kube.certificates import MAX_SECRET_BYTES, certificates_in
from constructs_lib.kube.escaping import Encoder
from constructs_lib.pods.deployment import Object

# The fields in cert-manager 1.21 that no argument sets, by the path of their dict.
_FIELDS = {
    "acme": "disableAccountKeyGeneration enableDurationFeature externalAccountBinding preferredChain "
    "privateKeySecretRef profile skipTLSVerify",
    "acme.externalAccountBinding": "keyAlgorithm keyID keySecretRef",
    "solvers": "dns01 http01 selector waitInsteadOfSelfCheck",
    "solvers.dns01": "acmeDNS akamai azureDNS cloudDNS cloudflare cnameStrategy digitalocean rfc2136 route53 webhook",
    "solvers.http01": "gatewayHTTPRoute ingress",
    "solvers.selector": "dnsNames dnsZones matchLabels",
    "spec": "additionalOutputFormats commonName duration emailAddresses encodeUsagesInRequest ipAddresses isCA "
    "keystores literalSubject nameConstraints otherNames privateKey renewBefore renewBeforePercentage renewal "
    "revisionHistoryLimit secretTemplate signatureAlgorithm subject uris usages",
    "spec.privateKey": "algorithm encoding rotationPolicy size",
    "spec.secretTemplate": "annotations labels",
}
_ARGUMENTS = {
    "acme": {"server": "server", "email": "email", "caBundle": "ca_bundle", "solvers": "solvers"},
    "spec": {"dnsNames": "hosts", "secretName": "secret_name", "issuerRef": "issuer"},
}
_DURATION = re.compile(r"(\d+(\.\d+)?[hms])+")  # Go's, which has no days


def server_url(problems: Problems, server: str | None, staging: bool) -> str:
    if server is None:
        return contract.LETS_ENCRYPT_STAGING if staging else contract.LETS_ENCRYPT
    if staging:
        problems.add("staging is for Let's Encrypt, and server names another; leave one out")
    if is_token(server) or not re.fullmatch(r"https://[-.:\w]+(/[!-~]*)?", server, re.ASCII):  # it may hold a password
        problems.add("server is not an https:// URL that is known at synth; name the ACME directory, with no login")
    elif urlsplit(server).hostname == urlsplit(contract.LETS_ENCRYPT_STAGING).hostname:
        problems.add("server is Let's Encrypt's staging server; pass staging=True instead")
    return server


def account(problems: Problems, name: str, email: str, url: str, ca_bundle: object) -> Object:
    if not is_token(email) and not re.fullmatch(r"[^@\s,:<>]+@[-.\w]+\.\w+", email):
        problems.add(f"email is {shown(email)}; write one address, such as 'ops@example.com'")
    fields: Object = {"server": url, "email": email, "privateKeySecretRef": {"name": f"{name}-account"}}
    if ca_bundle is not None:
        with problems.catching():
            path = user_path("ca_bundle", ca_bundle)
            if not (chain := certificates_in(read_bytes(path, MAX_SECRET_BYTES, "keep only the authority"))):
                raise ConfigError(f"ca_bundle is {path}, which has no certificate; name a file in PEM form")
            fields["caBundle"] = base64.b64encode("".join(each.pem for each in chain).encode()).decode()
    return fields


def dns_name(problems: Problems, argument: str, text: str) -> str:
    try:
        if not (name := parse_host(text)).startswith("*") and "." in name:
            return name
    except ConfigError:
        pass
    problems.add(f"{argument} has {shown(text)}; write a whole DNS name, such as 'name.example.com'")
    return ""


def acme_fields(problems: Problems, acme: Mapping[str, Any] | None) -> Object:
    return _fields(problems, "acme", "acme", acme)


def solvers(problems: Problems, given: Sequence[Mapping[str, Any]]) -> list[Object]:
    found = []
    for index, solver in enumerate(problems.members("solvers", given)):
        found.append(fields := _fields(problems, f"solvers[{index}]", "solvers", solver))
        if sum(bool(fields.get(kind)) for kind in ("dns01", "http01")) != 1:
            problems.add(f"solvers[{index}] must have either dns01 or http01; give one of them its settings")
    return found


def spec_fields(problems: Problems, spec: Mapping[str, Any] | None) -> Object:
    fields = _fields(problems, "spec", "spec", spec)
    for key in ("duration", "renewBefore"):
        if key in fields and not is_token(fields[key]) and not _DURATION.fullmatch(str(fields[key])):
            problems.add(f"spec.{key} is {shown(fields[key])}; write it in hours, such as '720h'")
    return fields


def _fields(problems: Problems, place: str, path: str, given: Mapping[str, Any] | None) -> Object:
    fields, known = problems.keyed(place, given), _FIELDS[path].split()
    for key, value in fields.items():
        if key not in known:
            own, meant = _ARGUMENTS.get(path, {}).get(key), nearest(str(key), known)
            fix = f"use {own}=" if own else f"did you mean {meant}?" if meant else f"use one of {', '.join(known)}"
            problems.add(f"{place} has {shown(key)}; {fix}")
        elif f"{path}.{key}" in _FIELDS:
            _fields(problems, f"{place}.{key}", f"{path}.{key}", value)
    if "." not in path:
        with problems.catching():
            Encoder().encode(fields, place)
    return fields
