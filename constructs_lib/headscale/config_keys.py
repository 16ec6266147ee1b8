"""The keys that headscale 0.29 reads, from hscontrol/types/config.go, and the check of the `config=` escape hatch."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from constructs_lib.checks.errors import Problems, nearest, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.headscale.config_history import DATA_FILES, FORMER, lost_with
from constructs_lib.headscale.config_rules import ARGUMENTS
from constructs_lib.headscale.durations import go_duration

_BY_TYPE = {
    bool: """auto_update.enabled database.debug database.gorm.parameterized_queries database.gorm.prepare_stmt
        database.gorm.skip_err_record_not_found database.sqlite.write_ahead_log derp.auto_update_enabled
        derp.server.automatically_add_embedded_derp_region derp.server.verify_clients disable_check_updates
        dns.magic_dns dns.override_local_dns grpc_allow_insecure logtail.enabled oidc.email_verified_required
        oidc.only_start_if_oidc_is_available oidc.pkce.enabled oidc.use_expiry_from_token taildrop.enabled""",
    int: """database.gorm.slow_threshold database.postgres.conn_max_idle_time_secs database.postgres.max_idle_conns
        database.postgres.max_open_conns database.sqlite.wal_autocheckpoint derp.server.region_id
        tuning.batcher_workers tuning.node_mapsession_buffered_chan_size tuning.node_store_batch_size
        tuning.register_cache_max_entries""",
    timedelta: """cli.timeout derp.update_frequency node.ephemeral.inactivity_timeout node.routes.ha.probe_interval
        node.routes.ha.probe_timeout tuning.batch_change_delay tuning.node_store_batch_timeout
        tuning.notifier_send_timeout tuning.register_cache_expiration""",
    str: """derp.server.ipv4 derp.server.ipv6 derp.server.region_code derp.server.region_name dns.base_domain
        dns.extra_records_path grpc_listen_addr log.format log.level metrics_listen_addr node.expiry oidc.pkce.method
        policy.mode prefixes.allocation prefixes.v4 prefixes.v6 server_url""",
    list: """derp.paths derp.urls dns.extra_records dns.nameservers.global dns.search_domains oidc.allowed_domains
        oidc.allowed_groups oidc.allowed_users oidc.scope trusted_proxies""",
    dict: "dns.nameservers.split oidc.extra_params",
}
_LOST = {
    "database.sqlite.path": "it starts with no users and no machines",
    "derp.server.private_key_path": "its embedded relay gets a new key",
    "noise.private_key_path": "it gets a new key, which its machines do not know",
}
_BY_REASON = {
    "is set by Gatehouse, as the pod depends on it; remove it": """cli.address cli.api_key cli.insecure
        listen_addr unix_socket unix_socket_permission""",
    **{
        f"is set by Gatehouse; remove it, and if the server has run before, copy that file to {path} on its volume, "
        f"or {_LOST[key]}": key
        for key, path in DATA_FILES.items()
    },
    "would end TLS in the pod, where the probes and the controller speak HTTP; use tls=": """acme_email acme_url
        tls_cert_path tls_key_path tls_letsencrypt_cache_dir tls_letsencrypt_challenge_type tls_letsencrypt_hostname
        tls_letsencrypt_listen""",
    "comes from database=Postgres(...); use that, or the server starts on an empty SQLite database": """database.type
        database.postgres.host database.postgres.name database.postgres.pass database.postgres.port
        database.postgres.user""",
    "comes from database=Postgres(ssl_mode=...); use that, with 'disable' for false": "database.postgres.ssl",
    "comes from oidc=Oidc(...); use that": "oidc.client_id oidc.client_secret oidc.client_secret_path oidc.issuer",
    "comes from derp=Derp(...); use that": "derp.server.enabled derp.server.stun_listen_addr",
    "comes from the code; use policy= for that file, or every machine may reach every other": "policy.path",
}
SETTABLE = {key: kind for kind, keys in _BY_TYPE.items() for key in keys.split()}
OURS = {key: reason for reason, keys in _BY_REASON.items() for key in keys.split()}
SECTIONS = {key[:end] for key in (*SETTABLE, *OURS, *FORMER) for end, letter in enumerate(key) if letter == "."}
_WANTED = {bool: "True or False", int: "a whole number", str: "a string", timedelta: "a time such as '90s' or '1h30m'"}


def flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flattens nested settings to dotted keys in lower case, which is how headscale looks them up."""
    for name, value in config.items():
        key = prefix + str(name).lower()
        if key in SECTIONS and isinstance(value, Mapping):
            yield from flattened(value, f"{key}.")
        else:
            yield key, value


def checked_overrides(problems: Problems, config: Mapping[str, Any]) -> dict[str, Any]:
    """Checks `config=`, and returns its settings by dotted key. A value of None removes one of Gatehouse's keys."""
    overrides = {}
    given = list(flattened(config))
    if {"server_url", "listen_addr"} <= dict(given).keys():
        problems.add("config looks like a whole config.yaml; `gatehouse import config.yaml` turns that into arguments")
    for key, value in given:
        if key in FORMER:
            problems.add(f"config has {key}, which headscale 0.29 ignores or stops at; {_instead(key, value)}")
        elif key in overrides:
            problems.add(f"config has {key} twice; remove one")
        elif key in OURS:
            problems.add(f"config's {key} {_ours(key, value)}")
        elif key in SECTIONS:
            problems.add(f"config's {key} is a section; pass a dict")
        elif key not in SETTABLE:
            meant = nearest(key, [*SETTABLE, *OURS, *SECTIONS, *FORMER])
            problems.add(
                f"config has {shown(key)}, an unknown key; {f'did you mean {meant}?' if meant else 'remove it'}"
            )
        elif key == "node.expiry" and type(value) is int and value == 0:  # as headscale's example file writes it
            overrides[key] = "0"
        elif value is not None and not _fits(value, kind := SETTABLE[key]):
            problems.add(f"config's {key} is {shown(value)}; write {_WANTED.get(kind, f'a {kind.__name__}')}")
        else:
            overrides[key] = value
    return overrides


def _ours(key: str, value: object) -> str:
    if key == "database.type" and value in ("sqlite", "sqlite3"):
        return "is SQLite unless you pass database=; remove it"
    if key == "policy.path" and not value:
        return "comes from policy=; remove it, as it names no file"
    return OURS[key]


def _instead(key: str, value: object) -> str:
    """Says how to keep what a key of an older version meant. The value is not quoted, as it may be a password."""
    now = FORMER[key].now
    if now is None:
        lost = lost_with(key, value)
        return f"{lost}, and then remove it" if lost else "remove it, which changes nothing"
    if now in OURS:
        return f"it is now {now}, which {_ours(now, value)}"
    if now == "node.expiry":
        return "it is now node.expiry, which also applies to untagged machines that join without OIDC"
    return f"use {ARGUMENTS[now]}=" if now in ARGUMENTS else f"it is now {now}"


def _fits(value: object, kind: type) -> bool:
    if is_token(value):
        return isinstance(value, float) if kind is int else isinstance(value, str) and kind in (str, timedelta)
    if kind is timedelta:
        return go_duration(value) is not None
    return type(value) is kind or (kind is list and isinstance(value, tuple))
