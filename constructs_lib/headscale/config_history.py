"""The keys that headscale read before 0.29, and what became of each. They are from its releases since 0.12."""

from typing import NamedTuple

from constructs_lib.headscale.settings import DATA_FOLDER


class Former(NamedTuple):
    last: int
    """The last minor version that read the key."""
    now: str | None = None
    """The key that has its meaning today."""


FORMER = {
    "acl_policy_path": Former(22, "policy.path"),
    "db_host": Former(22, "database.postgres.host"),
    "db_name": Former(22, "database.postgres.name"),
    "db_pass": Former(22, "database.postgres.pass"),
    "db_path": Former(22, "database.sqlite.path"),
    "db_port": Former(22, "database.postgres.port"),
    "db_ssl": Former(22, "database.postgres.ssl"),
    "db_type": Former(22, "database.type"),
    "db_user": Former(22, "database.postgres.user"),
    "derp.server.stun.enabled": Former(15),
    "dns.use_username_in_magic_dns": Former(23),
    "dns_config.base_domain": Former(22, "dns.base_domain"),
    "dns_config.domains": Former(22, "dns.search_domains"),
    "dns_config.extra_records": Former(22, "dns.extra_records"),
    "dns_config.magic_dns": Former(22, "dns.magic_dns"),
    "dns_config.nameservers": Former(22, "dns.nameservers.global"),
    "dns_config.override_local_dns": Former(22, "dns.override_local_dns"),
    "dns_config.restricted_nameservers": Former(22, "dns.nameservers.split"),
    "dns_config.use_username_in_magic_dns": Former(23),
    "ephemeral_node_inactivity_timeout": Former(28, "node.ephemeral.inactivity_timeout"),
    "ip_prefix": Former(16, "prefixes"),
    "ip_prefixes": Former(22, "prefixes"),
    "log_level": Former(16, "log.level"),
    "node_update_check_interval": Former(22),
    "oidc.domain_map": Former(14),
    "oidc.expiry": Former(28, "node.expiry"),
    "oidc.map_legacy_users": Former(25),
    "oidc.strip_email_domain": Former(25),
    "private_key_path": Former(22, "derp.server.private_key_path"),
    "randomize_client_port": Former(28),
    "tls_client_auth_mode": Former(16),
    "tuning.register_cache_cleanup": Former(28),
}
DATA_FILES = {
    "database.sqlite.path": f"{DATA_FOLDER}/db.sqlite",
    "derp.server.private_key_path": f"{DATA_FOLDER}/derp_server_private.key",
    "noise.private_key_path": f"{DATA_FOLDER}/noise_private.key",
}
"""Where the pod has the file of each key."""
OIDC_USERS = (
    "users who last logged in through OIDC before 0.24 get a new, empty account, unless each logs in once "
    "on 0.24 or 0.25 with oidc.map_legacy_users on"
)


def lost_with(key: str, value: object) -> str | None:
    """For a key that has no successor, says what is lost without it and what to do. None if nothing is."""
    match key:
        case "randomize_client_port" if value:
            return "use HeadscalePolicy(randomize_client_port=True)"
        case "dns.use_username_in_magic_dns" | "dns_config.use_username_in_magic_dns" if value:
            return "a machine's name no longer has its user in it, so keep the old names in extra_records="
        case "oidc.strip_email_domain" | "oidc.domain_map":
            return f"{OIDC_USERS}, so have them do that first"
        case "oidc.map_legacy_users" if value:
            return f"{OIDC_USERS}, so have them do that first"
        case "tls_client_auth_mode" if value == "enforced":  # "relaxed" took any certificate
            return "it no longer asks for client certificates, so publish its service with client_ca="
        case "derp.server.stun.enabled" if not value:
            return "the embedded relay now always answers STUN, so close that port in a firewall if you must"
    return None
