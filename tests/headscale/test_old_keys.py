"""The advice for a key of an older headscale keeps what that key meant."""

import pytest

from constructs_lib.checks.errors import Problems
from constructs_lib.headscale.config_history import FORMER
from constructs_lib.headscale.config_keys import OURS, SECTIONS, SETTABLE, checked_overrides


def _advice(config):
    checked_overrides(problems := Problems(), config)
    return problems.found


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("db_type", "postgres", "database=Postgres(...); use that, or the server starts on an empty SQLite"),
        ("db_host", "db", "database=Postgres(...)"),
        ("db_ssl", False, "'disable' for false"),
        ("acl_policy_path", "acl.json", "or every machine may reach every other"),
        ("ip_prefix", "100.64.0.0/16", "use prefixes="),
        ("log_level", "debug", "it is now log.level"),
        ("dns_config.restricted_nameservers", {"a.test": ["10.0.0.1"]}, "use split_dns="),
        ("dns_config.domains", ["a.test"], "use search_domains="),
        ("dns_config.nameservers", ["10.0.0.1"], "use nameservers="),
    ],
)
def test_a_key_with_a_successor_is_never_just_to_be_removed(key, value, advice):
    [message] = _advice({key: value})
    assert advice in message
    assert "remove it" not in message


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("db_path", "/data/db", "copy that file to /var/lib/headscale/db.sqlite"),
        ("database.sqlite.path", "/data/db", "no users and no machines"),
        ("noise.private_key_path", "/data/key", "copy that file to /var/lib/headscale/noise_private.key"),
        ("private_key_path", "/data/key", "/var/lib/headscale/derp_server_private.key"),
        ("oidc.strip_email_domain", True, "get a new, empty account"),
        ("dns.use_username_in_magic_dns", True, "keep the old names in extra_records="),
        ("tls_client_auth_mode", "enforced", "client_ca="),
        ("tls_client_auth_mode", "disabled", "changes nothing"),
        ("randomize_client_port", False, "changes nothing"),
        ("db_type", "sqlite3", "is SQLite unless you pass database=; remove it"),
        ("acl_policy_path", "", "names no file"),
    ],
)
def test_the_advice_follows_the_value_and_says_what_would_be_lost(key, value, advice):
    [message] = _advice({key: value})
    assert advice in message


def test_every_old_key_has_advice_that_does_not_quote_its_value():
    for key, former in FORMER.items():
        assert former.now is None or former.now in {*SETTABLE, *OURS, *SECTIONS}
        [message] = _advice({key: "hunter2"})
        assert "unknown" not in message
        assert "hunter2" not in message


def test_a_whole_file_is_first_sent_to_the_import_command():
    found = _advice({"server_url": "https://a.test", "listen_addr": ":80", "db_type": "postgres"})
    assert "gatehouse import config.yaml" in found[0]
