"""The keys that headscale 0.29 reads, from hscontrol/types/config.go, and the check of the `config=` escape hatch."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from constructs_lib.checks.errors import Problems, nearest, shown
from constructs_lib.checks.tokens import is_token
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
_BY_REASON = {
    "is set by Gatehouse, as the pod depends on it; remove it": """cli.address cli.api_key cli.insecure
        database.sqlite.path derp.server.private_key_path listen_addr noise.private_key_path unix_socket
        unix_socket_permission""",
    "would end TLS in the pod, where the probes and the controller speak HTTP; use tls=": """acme_email acme_url
        tls_cert_path tls_key_path tls_letsencrypt_cache_dir tls_letsencrypt_challenge_type tls_letsencrypt_hostname
        tls_letsencrypt_listen""",
    "comes from database=Postgres(...); use that": """database.type database.postgres.host database.postgres.name
        database.postgres.pass database.postgres.port database.postgres.ssl database.postgres.user""",
    "comes from oidc=Oidc(...); use that": "oidc.client_id oidc.client_secret oidc.client_secret_path oidc.issuer",
    "comes from derp=Derp(...); use that": "derp.server.enabled derp.server.stun_listen_addr",
    "comes from policy=; use that": "policy.path",
}
SETTABLE = {key: kind for kind, keys in _BY_TYPE.items() for key in keys.split()}
OURS = {key: reason for reason, keys in _BY_REASON.items() for key in keys.split()}
_REMOVED = {
    "acl_policy_path": "use policy=",
    "dns_config": "its keys are now under dns",
    "dns.use_username_in_magic_dns": "remove it",
    "ephemeral_node_inactivity_timeout": "it is now node.ephemeral.inactivity_timeout",
    "ip_prefixes": "use prefixes=",
    "oidc.expiry": "it is now node.expiry",
    "oidc.map_legacy_users": "remove it",
    "oidc.strip_email_domain": "remove it",
    "randomize_client_port": "use HeadscalePolicy(randomize_client_port=True)",
}
_SECTIONS = {key[:end] for key in (*SETTABLE, *OURS) for end, letter in enumerate(key) if letter == "."}
_WANTED = {bool: "True or False", int: "a whole number", str: "a string", timedelta: "a time such as '90s' or '1h30m'"}


def flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flattens nested settings to dotted keys in lower case, which is how headscale looks them up."""
    for name, value in config.items():
        key = prefix + str(name).lower()
        if key in _SECTIONS and isinstance(value, Mapping):
            yield from flattened(value, f"{key}.")
        else:
            yield key, value


def checked_overrides(problems: Problems, config: Mapping[str, Any]) -> dict[str, Any]:
    """Checks `config=`, and returns its settings by dotted key. A value of None removes one of Gatehouse's keys."""
    overrides = {}
    for key, value in flattened(config):
        if fix := _REMOVED.get(key) or _REMOVED.get(key.partition(".")[0]):
            problems.add(f"config has {key}, which headscale 0.29 ignores or stops at; {fix}")
        elif key in overrides:
            problems.add(f"config has {key} twice; remove one")
        elif key in OURS:
            problems.add(f"config's {key} {OURS[key]}")
        elif key in _SECTIONS:
            problems.add(f"config's {key} is a section; pass a dict")
        elif key not in SETTABLE:
            meant = nearest(key, [*SETTABLE, *OURS, *_SECTIONS])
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


def _fits(value: object, kind: type) -> bool:
    if is_token(value):
        return isinstance(value, float) if kind is int else isinstance(value, str) and kind in (str, timedelta)
    if kind is timedelta:
        return go_duration(value) is not None
    return type(value) is kind or (kind is list and isinstance(value, tuple))
