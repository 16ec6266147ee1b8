"""A headscale server's configuration file, from the arguments of `Headscale`."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from constructs_lib.checks.arguments import MAX_CONFIG_MAP_BYTES, MAX_PORT
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token, split_tokens
from constructs_lib.dns.host_name import parse_host
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.headscale.config_history import DATA_FILES
from constructs_lib.headscale.reloader.report import POLICY_FILE, RECORDS_FILE
from constructs_lib.headscale.settings import HTTP_PORT, Derp, Oidc, Postgres
from constructs_lib.kube.escaping import Encoder, Lines
from constructs_lib.synth.cdk import Fn

Nameserver: TypeAlias = str | CoreDns
Keys: TypeAlias = dict[str, Any]
"""Settings by their dotted key. A value of None leaves the setting out."""

FOLDER = "/etc/headscale"
SOCKET_FOLDER = "/var/run/headscale"
OIDC_FOLDER = "/etc/headscale-oidc"
# The file is JSON, because that holds any text exactly. headscale reads it as it does YAML.
CONFIG_FILE = "config.json"
_RECORDS, _RECORDS_PATH = "dns.extra_records", "dns.extra_records_path"
_RECORD_FIELDS = ("name", "type", "value")


def split_host(problems: Problems, host: object) -> tuple[str, str]:
    """Returns the host's name, and its port with the colon if it has one."""
    port = re.search(r":([0-9]{1,5})\Z", host) if isinstance(host, str) else None
    with suppress(ConfigError):
        name = parse_host(str(host)[: port.start()] if port and 0 < int(port[1]) <= MAX_PORT else host)
        if not name.startswith("*"):
            return name, port[0] if port else ""
    problems.add(f"host is {shown(host)}; write one DNS name such as 'vpn.example.com', with no scheme")
    return "host.invalid", ""


def server_keys(problems: Problems, url: str, prefixes: Sequence[str], *, has_policy: bool) -> Keys:
    keys: Keys = {
        "server_url": url,
        "listen_addr": f":{HTTP_PORT}",
        "metrics_listen_addr": "127.0.0.1:9090",
        "unix_socket": f"{SOCKET_FOLDER}/headscale.sock",
        "noise.private_key_path": DATA_FILES["noise.private_key_path"],
        "disable_check_updates": True,
        "node.ephemeral.inactivity_timeout": "30m",  # as in its example file; a restart outlasts the default
        "policy.mode": "file",
        "policy.path": f"{SOCKET_FOLDER}/{POLICY_FILE}" if has_policy else None,
    }
    for prefix in problems.members("prefixes", prefixes):
        if keys.setdefault(f"prefixes.v{6 if ':' in str(prefix) else 4}", prefix) != prefix:
            problems.add(f"prefixes has {shown(prefix)} too; headscale takes one for IPv4 and one for IPv6")
    return keys


def dns_keys(
    problems: Problems,
    *,
    base_domain: str | None,
    magic_dns: bool,
    nameservers: Sequence[Nameserver],
    override_local_dns: bool | None,
    split_dns: Mapping[str, Nameserver | Sequence[Nameserver]] | None,
    search_domains: Sequence[str],
    extra_records: Mapping[str, str | Sequence[str]] | None,
) -> Keys:
    def addresses(servers: object) -> list[object]:
        listed = servers if isinstance(servers, list | tuple) else [servers]
        return [server.address if isinstance(server, CoreDns) else server for server in listed]

    records = address_records(
        {name: addresses(values) for name, values in problems.keyed("extra_records", extra_records).items()}
    )
    split = {domain: addresses(servers) for domain, servers in problems.keyed("split_dns", split_dns).items()}
    return {
        "dns.base_domain": base_domain.lower().removesuffix(".") if isinstance(base_domain, str) else base_domain,
        "dns.magic_dns": magic_dns,
        "dns.override_local_dns": bool(nameservers) if override_local_dns is None else override_local_dns,
        "dns.nameservers.global": addresses(problems.members("nameservers", nameservers)) or None,
        "dns.nameservers.split": split or None,
        "dns.search_domains": problems.members("search_domains", search_domains) or None,
        "dns.extra_records": records or None,
    }


def address_records(addresses: Mapping[str, Sequence[object]]) -> list[dict[str, object]]:
    return [
        {"name": name, "type": "AAAA" if ":" in str(value) else "A", "value": value}
        for name, values in sorted(addresses.items(), key=str)
        for value in values
    ]


def derp_keys(derp: Derp) -> Keys:
    embedded = {
        "derp.server.region_id": 999,
        "derp.server.region_code": "headscale",
        "derp.server.region_name": "Headscale",
        "derp.server.stun_listen_addr": f":{derp.stun_port}",
        "derp.server.private_key_path": DATA_FILES["derp.server.private_key_path"],
    }
    listed = {"derp.urls": derp.urls, "derp.auto_update_enabled": bool(derp.urls)}
    return {**listed, "derp.server.enabled": derp.embedded, **(embedded if derp.embedded else {})}


def oidc_keys(oidc: Oidc | None) -> Keys:
    if oidc is None:
        return {}
    return {
        "oidc.issuer": oidc.issuer,
        "oidc.client_id": oidc.client_id,
        "oidc.client_secret_path": f"{OIDC_FOLDER}/client-secret",
        "oidc.scope": oidc.scope,
        "oidc.allowed_domains": oidc.allowed_domains or None,
        "oidc.allowed_users": oidc.allowed_users or None,
        "oidc.allowed_groups": oidc.allowed_groups or None,
        "oidc.pkce.enabled": oidc.pkce,
    }


def database_keys(database: Postgres | None) -> Keys:
    if database is None:
        return {"database.type": "sqlite", "database.sqlite.path": DATA_FILES["database.sqlite.path"]}
    fields = {field: getattr(database, field) for field in ("host", "port", "name", "user")} | {
        "ssl": database.ssl_mode
    }
    return {"database.type": "postgres", **{f"database.postgres.{field}": value for field, value in fields.items()}}


def files(keys: Keys, policy: Mapping[str, Any] | None) -> tuple[Lines, list[Lines]]:
    """Returns the file that the server reads at its start, and those that it takes while it runs.

    It always has a policy and records, so that the first of either needs no restart, unless `config` says that they
    come from elsewhere.
    """
    keys, reloaded = dict(keys), []
    records = [{**each, "name": each["name"].lower()} for each in keys.pop(_RECORDS, ())]  # clients ask in lower case
    if keys.get("policy.mode") != "database":
        keys["policy.path"] = f"{SOCKET_FOLDER}/{POLICY_FILE}"
        reloaded.append(_json_file(POLICY_FILE, policy or {}))
    elif policy is not None:
        raise ConfigError("config's policy.mode is database, but another construct adds to the policy; remove that key")
    if _RECORDS_PATH not in keys:
        keys[_RECORDS_PATH] = f"{SOCKET_FOLDER}/{RECORDS_FILE}"
        reloaded.append(_json_file(RECORDS_FILE, [{key: each[key] for key in _RECORD_FIELDS} for each in records]))
    elif records:
        raise ConfigError(f"config has {_RECORDS_PATH}, but another construct adds a record; remove that key")
    config = _config_file(keys)
    if (size := sum(file.size for file in (config, *reloaded))) > MAX_CONFIG_MAP_BYTES:
        raise ConfigError(
            f"its configuration and policy take {size:,} bytes, and a ConfigMap holds {MAX_CONFIG_MAP_BYTES:,}; "
            "shorten the policy with groups"
        )
    return config, reloaded


def _config_file(keys: Keys) -> Lines:
    nested: dict[str, Any] = {}
    for key, value in keys.items():
        *sections, last = key.split(".")
        section = nested
        for name in sections:
            section = section.setdefault(name, {})
        section[last] = value
    return _json_file(CONFIG_FILE, nested)


def _json_file(name: str, document: object) -> Lines:
    Encoder().encode(document, name.removesuffix(".json"))  # refuses what JSON cannot hold
    parts = split_tokens(json.dumps(document, indent=1, sort_keys=True, default=_not_json))
    # To escape a token inside a string, Terraform encodes its value as JSON and drops the quotes.
    parts[1::2] = (Fn.replace(Fn.jsonencode(part), "/^.|.$/", "") if part[0] == "$" else part for part in parts[1::2])
    return Lines(name, tuple("".join(parts).splitlines()))


def _not_json(value: object) -> object:
    if is_token(value) or not isinstance(value, Mapping):
        raise ConfigError("config has a CDKTF token that is neither text nor a number; write the value out")
    return dict(value)
