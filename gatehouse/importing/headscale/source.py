"""Finds each headscale config.yaml among the documents, and writes a `Headscale` for it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.dns.host_name import parse_host
from constructs_lib.headscale.config_history import DATA_FILES, lost_with
from constructs_lib.headscale.config_keys import OURS, SETTABLE, checked_overrides
from constructs_lib.headscale.config_rules import RANGES, Rules
from constructs_lib.headscale.durations import go_duration
from constructs_lib.headscale.settings import DATA_FOLDER
from gatehouse.importing.documents import Document, parse
from gatehouse.importing.headscale import parts
from gatehouse.importing.headscale.settings import CURRENT, Settings
from gatehouse.importing.options import Options
from gatehouse.importing.program import STACK, Program
from gatehouse.importing.python import Assign, library

_SIGNS = {"listen_addr", "noise", "database", "db_type", "derp", "dns_config", "ip_prefixes", "prefixes"}
# What the new server has if `config` does not name the key: Gatehouse's value, or else that of headscale 0.29.
_UNSET: dict[str, Any] = {
    "database.postgres.conn_max_idle_time_secs": 3600,
    "database.postgres.max_idle_conns": 10,
    "database.postgres.max_open_conns": 10,
    "database.sqlite.wal_autocheckpoint": 1000,
    "database.sqlite.write_ahead_log": True,
    "derp.auto_update_enabled": True,
    "derp.server.automatically_add_embedded_derp_region": True,
    "derp.server.region_code": "headscale",
    "derp.server.region_id": 999,
    "derp.server.region_name": "Headscale",
    "derp.server.verify_clients": True,
    "derp.update_frequency": "3h",
    "log.format": "text",
    "log.level": "info",
    "node.ephemeral.inactivity_timeout": "30m",
    "node.expiry": "0",
    "node.routes.ha.probe_interval": "10s",
    "node.routes.ha.probe_timeout": "5s",
    "oidc.email_verified_required": True,
    "oidc.only_start_if_oidc_is_available": True,
    "oidc.pkce.method": "S256",
    "policy.mode": "file",
    "prefixes.allocation": "sequential",
    "taildrop.enabled": True,
}
_LOOPBACK = re.compile(r"((127\.0\.0\.1|localhost|\[::1\]):\d+)?")


def headscale_servers(documents: Sequence[Document], options: Options, program: Program) -> list[Document]:
    ids = (f"vpn-{number}" if number > 1 else "vpn" for number in count(1))  # the old objects are named headscale
    used = []
    with Problems() as problems:
        for document in documents:
            if not document.kind and _is_config(document):
                used.append(document)
                file = Path(document.place.file)
                with problems.catching():
                    folder = file.parent if file.is_file() else None
                    _add_server(Settings(document, program), next(ids), options.namespace, folder)
            for key, inner in _in_config_map(document):
                used.append(document)
                try:
                    settings = Settings(inner, program, document.at("data", key))
                    _add_server(settings, next(ids), document.namespace or options.namespace, None)
                except ConfigError as error:
                    subject = f"ConfigMap {document.name}"
                    program.add(program.leave(document.place, subject, f"this headscale server is left out: {error}"))
    return used


def _is_config(document: Document) -> bool:
    keys = {key.lower() for key in document.value}
    return len(keys & _SIGNS) >= (1 if "server_url" in keys else 3)


def _in_config_map(document: Document) -> Iterator[tuple[str, Document]]:
    data = document.get("data") if document.kind == "ConfigMap" else None
    for key, text in data.items() if isinstance(data, dict) else ():
        if key.endswith((".yaml", ".yml", ".json")) and isinstance(text, str) and "private_key_path" in text:
            with suppress(ConfigError):  # then it is not a file that headscale reads
                yield from [(key, each) for each in parse(text.encode(), key) if _is_config(each)]


def _add_server(settings: Settings, id: str, namespace: str, folder: Path | None) -> None:
    program = settings.program
    secret = program.name(f"{id}-secrets")
    _note_data(settings)
    host, config = _address(settings)
    _tidy_dns(settings)
    logins = {key: value for key, value in settings.values.items() if key in ("oidc.scope", "oidc.allowed_domains")}
    oidc, database = parts.oidc(settings, secret), parts.database(settings, secret)
    values = {
        "derp": parts.derp(settings),
        "oidc": oidc,
        "database": database,
        "policy": parts.policy(settings, folder),
    }
    _note_refusals(settings, {"oidc.issuer": "set", **logins} if oidc else {})
    names = _names(settings)
    config |= _config(settings)
    keys = [key for key, part in ((parts.DATABASE_PASSWORD, database), (parts.OIDC_SECRET, oidc)) if part]
    if keys:
        variables = " and ".join(re.sub(r"\W", "_", f"TF_VAR_secret_{namespace}_{id}-secrets_{key}") for key in keys)
        program.add(
            settings.leave("", f"no secret's value is copied; set {variables} when you deploy"),
            Assign(secret, library("Secret")(STACK, f"{id}-secrets", namespace=namespace, keys=keys)),
        )
    arguments = {**names, **{name: value for name, value in {**values, "config": config}.items() if value}}
    program.add(*settings.comments, library("Headscale")(STACK, id, namespace=namespace, host=host, **arguments))
    program.imported["headscale server"] += 1
    program.change("headscale's HEADSCALE_ environment variables override its file, and are not imported.")


def _note_data(settings: Settings) -> None:
    """No file of settings holds the machines, so every import says how they move."""
    values = settings.values
    is_postgres = values.get("database.type") == "postgres"
    unused = {
        "database.sqlite.path": is_postgres,
        "derp.server.private_key_path": not values.get("derp.server.enabled"),
    }
    paths = {key: settings.take(key) for key in DATA_FILES}
    files = [f"{path} as {Path(DATA_FILES[key]).name}" for key, path in paths.items() if path and not unused.get(key)]
    settings.note(
        "noise.private_key_path",
        f"bring the old server's data, or every machine must log in again: {', '.join(files) or 'its keys'}"
        f"{', and its PostgreSQL database' * is_postgres}. docs/import-dns-headscale.md has the steps",
    )
    if not settings.is_current:
        age = f"this file is for headscale 0.{settings.last} or older" if settings.last < CURRENT - 1 else ""
        settings.note(
            "",
            f"{age or 'the old server must run 0.28 or 0.29'}, and its database cannot skip a minor version; "
            "first upgrade it through each, up to 0.28",
        )
    if is_postgres:
        text = "the new server migrates the database that it is given, with no way back; give it a copy, or a new one"
        settings.note("database.type", text)


def _address(settings: Settings) -> tuple[str, dict[str, Any]]:
    """Returns `host`, and the `config` that an address needs which is not https:// and a name."""
    url = re.fullmatch(r"(https?)://([-\w.]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?/?", settings.take("server_url", ""))
    if url is None:
        text = "synth refuses the server until host= has the name at which machines log in, with no path or password"
        settings.note("server_url", text)
        return "", {}
    settings.values["server_url"], host = url[0].rstrip("/"), "headscale.invalid"
    with suppress(ConfigError):
        host = parse_host(url[2]) + (url[3] or "")
    own_tls = [key for key in ("tls_letsencrypt_hostname", "tls_cert_path") if settings.values.get(key)]
    how = "ingress= and tls=" if url[1] == "https" else "ingress="
    why = "the server no longer ends TLS itself" if own_tls else "nothing publishes the server yet"
    settings.note([*own_tls, "server_url"][0], f"{why}; pass {how}, and keep {url[0]}, where its machines log in")
    if host == "headscale.invalid":
        settings.note("server_url", f"an ingress needs a DNS name for host=, and {url[2]} is none")
    remote = not _LOOPBACK.fullmatch(settings.take("grpc_listen_addr", ":50443"))
    if (settings.take("grpc_allow_insecure") or own_tls) and remote:
        settings.note("grpc_listen_addr", "the gRPC port is not published; run the CLI through kubectl exec")
    if not _LOOPBACK.fullmatch(settings.take("metrics_listen_addr", "")):
        settings.note("metrics_listen_addr", "metrics have no login, so they move to the pod's 127.0.0.1:9090")
    is_usual = settings.values["server_url"].lower() == f"https://{host}"
    return host, {} if is_usual else {"server_url": settings.values["server_url"]}


def _tidy_dns(settings: Settings) -> None:
    if path := settings.take("dns.extra_records_path"):
        text = f"the records in {path} are left out; add them to extra_records=, or keep that file under {DATA_FOLDER}"
        settings.note("dns.extra_records_path", text)
    _keep_address_records(settings)
    values = settings.values
    values["dns.nameservers.split"] = {
        domain: str(servers).split() if isinstance(servers, str) else servers or []
        for domain, servers in values.get("dns.nameservers.split", {}).items()
    }
    if not values.get("dns.nameservers.global"):
        values["dns.override_local_dns"] = False


def _note_refusals(settings: Settings, logins: dict[str, Any]) -> None:
    """Runs synth's own checks, as an old server took settings that 0.29 does not."""
    keys = {"server_url": "https://headscale.invalid", **logins, **settings.values}
    checked_overrides(problems := Problems(), {key: keys[key] for key in keys if key in SETTABLE and keys[key] != ""})
    Rules(problems, {key: value for key, value in keys.items() if value != ""}, ()).check()
    for problem in problems.found:
        settings.note("", f"synth refuses this: {problem}")


def _keep_address_records(settings: Settings) -> None:
    records = []
    for given in settings.take("dns.extra_records", ()):
        record = {key.lower(): str(value) for key, value in given.items()} if isinstance(given, dict) else {}
        if record.get("type", "").upper() in ("", "A", "AAAA") and {"name", "value"} <= record.keys():
            records.append({**record, "type": "AAAA" if ":" in record["value"] else "A"})
        else:
            text = f"the extra record {record.get('name', 'with no name')} is left out; clients read only addresses"
            settings.note("dns.extra_records", text)
    settings.values["dns.extra_records"] = records


def _names(settings: Settings) -> dict[str, Any]:
    """Returns the arguments for addresses and DNS that differ from their defaults."""
    prefixes = [prefix for key in RANGES if (prefix := settings.take(key))]
    magic_dns, nameservers = settings.take("dns.magic_dns", True), settings.take("dns.nameservers.global", [])
    if magic_dns and settings.last <= 22:
        settings.note("dns.magic_dns", "since 0.23 a machine's name has no user in it; change what uses the old names")
    records: dict[str, list[str]] = {}
    for record in settings.take("dns.extra_records"):
        records.setdefault(record["name"], []).append(record["value"])
    listed = {
        "nameservers": nameservers,
        "split_dns": settings.take("dns.nameservers.split"),
        "search_domains": settings.take("dns.search_domains"),
        "extra_records": {name: each[0] if len(each) == 1 else each for name, each in records.items()},
    }
    overrides = settings.take("dns.override_local_dns", True)
    return {
        **({"base_domain": base} if (base := settings.take("dns.base_domain")) else {}),
        **({} if magic_dns else {"magic_dns": False}),
        **({} if prefixes == [*RANGES.values()] else {"prefixes": prefixes}),
        **({"override_local_dns": False} if nameservers and not overrides else {}),
        **{name: value for name, value in listed.items() if value},
    }


def _config(settings: Settings) -> dict[str, Any]:
    """Returns the keys that no argument took, and that would have another value without `config`."""
    for key, value in settings.former.items():
        if not key.startswith("oidc.") and (lost := lost_with(key, value)):
            settings.note(key, f"headscale no longer has {key}: {lost}")
    if settings.values.get("trusted_proxies"):
        settings.note("trusted_proxies", "check that trusted_proxies has the addresses of the new ingress's pods")
    settings.values.setdefault("node.ephemeral.inactivity_timeout", "120s")
    settings.discard(*OURS, "cli.", "derp.urls", "disable_check_updates", "server_url")
    return {key: value for key, value in sorted(settings.values.items()) if not _is_unset(key, value)}


def _is_unset(key: str, value: Any) -> bool:
    if key not in _UNSET or value == "":
        return not value
    return bool(value == _UNSET[key]) or (go_duration(value) or value) == go_duration(_UNSET[key])
