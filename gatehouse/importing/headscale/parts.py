"""The database, the logins, the relays and the policy of a headscale server, as arguments."""

import posixpath
import re
from pathlib import Path
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.headscale.config_history import OIDC_USERS, lost_with
from constructs_lib.headscale.policy import HeadscalePolicy
from constructs_lib.headscale.settings import DATA_FOLDER, TAILSCALE_RELAYS, Derp, Oidc, Postgres
from constructs_lib.kube.refs import SecretRef
from gatehouse.importing.headscale.settings import CURRENT, Settings
from gatehouse.importing.python import Comment, Name, Noted, library

DATABASE_PASSWORD, OIDC_SECRET = "database-password", "oidc-client-secret"
_ANY_SECRET = SecretRef("any", "any")
_URL = re.compile(r"https?://[^\s/@]+(/\S*)?")
_SSL_MODES = {
    **dict.fromkeys(("", "1", "t", "true"), "prefer"),  # headscale then names no mode, and this is the driver's own
    **dict.fromkeys(("0", "f", "false"), "disable"),
}
_MAX_POLICY_MISTAKES = 10


def _refusals(settings: Settings, key: str, kind: type, **arguments: Any) -> list[Comment]:
    try:
        kind(**arguments)
    except ConfigError as error:
        return [settings.leave(key, f"synth refuses this: {each}") for each in error.problems]
    return []


def _changed(kind: type, arguments: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the arguments that have their default."""
    return {
        name: value
        for name, value in arguments.items()
        if getattr(kind, name, None) != (tuple(value) if isinstance(value, list) else value)
    }


def database(settings: Settings, secret: Name) -> Noted | None:
    kind = settings.take("database.type")
    if kind is None:
        kind = "postgres" if settings.values.get("database.postgres.host") else "sqlite"
        text = f"the file names no kind of database, so {kind} is a guess; see the server's HEADSCALE_ variables"
        settings.note("database", text)
    if kind in ("sqlite", "sqlite3"):
        settings.discard("database.postgres.")
        return None
    if kind != "postgres":
        raise ConfigError(f"{settings.place('database.type')}: this is no kind of database; write sqlite or postgres")
    words = {name: settings.take(f"database.postgres.{name}", "") for name in ("host", "name", "user")}
    ssl = settings.take("database.postgres.ssl", "false").lower()
    is_socket = words["host"].startswith("/")
    # What is not one plain word may be a connection string with a password in it.
    arguments = {name: word if re.fullmatch(r"[^\s'\\/]+", word) else "" for name, word in words.items()}
    arguments["port"] = settings.take("database.postgres.port") or Postgres.port
    arguments["ssl_mode"] = _SSL_MODES.get(ssl, ssl.split()[0] if ssl.split() else ssl)
    comments = _refusals(settings, "database.postgres.host", Postgres, password=_ANY_SECRET, **arguments)
    if is_socket or re.fullmatch(r"localhost|127\.[0-9.]+|::1", words["host"]):
        text = "PostgreSQL was on the server's own machine; name a host that the pod reaches"
        comments.append(settings.leave("database.postgres.host", text))
    if len(ssl.split()) > 1:
        text = "the connection's settings after its SSL mode are left out; give them as PG variables in pod_spec="
        comments.append(settings.leave("database.postgres.ssl", text))
    settings.discard("database.sqlite.", "database.postgres.pass")
    return Noted(
        library("Postgres")(**_changed(Postgres, arguments), password=secret.dot("ref")(DATABASE_PASSWORD)), comments
    )


def oidc(settings: Settings, secret: Name) -> Noted | None:
    if not (issuer := settings.take("oidc.issuer")):
        settings.discard("oidc.", *(() if settings.is_current else ("node.expiry",)))
        return None
    arguments = {
        "issuer": issuer if _URL.fullmatch(issuer) else "",
        "client_id": settings.take("oidc.client_id", ""),
        "scope": [*map(str, settings.take("oidc.scope", Oidc.scope))],
        **{
            name: [*map(str, settings.take(f"oidc.{name}", ()))]
            for name in ("allowed_domains", "allowed_users", "allowed_groups")
        },
        "pkce": settings.take("oidc.pkce.enabled", False),
    }
    comments = _refusals(settings, "oidc.issuer", Oidc, client_secret=_ANY_SECRET, **arguments)
    if settings.last <= 23 or any(lost_with(*each) for each in settings.former.items() if each[0][:5] == "oidc."):
        comments.append(settings.leave("oidc.issuer", OIDC_USERS))
    if settings.last < CURRENT:
        settings.values.setdefault("node.expiry", "180d")  # the default of oidc.expiry
        if settings.values["node.expiry"] != "0":
            settings.program.change("headscale's expiry of OIDC logins now also applies to other untagged machines.")
    elif not settings.is_current:
        text = 'before 0.29, OIDC logins expired after 180 days; to keep that, add "node.expiry": "180d" to config='
        comments.append(settings.leave("oidc.issuer", text))
    if "oidc.email_verified_required" not in settings.values and not settings.is_current:
        settings.program.change("Since 0.28, headscale takes an OIDC email address only if the provider verified it.")
    extra = settings.values.get("oidc.extra_params", {})
    for name in [each for each in extra if re.search("(?i)secret|passw|token|key", each)]:
        del extra[name]
        comments.append(settings.leave("oidc.extra_params", f"the parameter {name} is left out, as it may be a secret"))
    settings.discard("oidc.client_secret")
    changed = list(_changed(Oidc, arguments).items())
    secret_argument = {"client_secret": secret.dot("ref")(OIDC_SECRET)}
    return Noted(library("Oidc")(**dict(changed[:2]), **secret_argument, **dict(changed[2:])), comments)


def derp(settings: Settings) -> Noted | None:
    embedded, comments, urls = settings.values.get("derp.server.enabled", False), [], []
    for url in map(str, settings.values.get("derp.urls", ())):
        if _URL.fullmatch(url) and not re.search(r"(?i)[?&][^=]*(token|key|secret|sig)", url):
            urls.append(url)
        else:
            text = "a list of relays is left out, as its address is not http(s) or has a login in it"
            comments.append(settings.leave("derp.urls", text))
    settings.values["derp.urls"] = urls
    if urls:
        settings.values.setdefault("derp.auto_update_enabled", False)
    else:
        settings.discard("derp.auto_update_enabled", "derp.update_frequency")
    for path in settings.take("derp.paths", ()):
        text = f"the relays in {path} are left out; copy that file to {DATA_FOLDER}, and name it in config's derp.paths"
        comments.append(settings.leave("derp.paths", text))
    arguments = {"embedded": embedded, "urls": urls}
    if embedded:
        port = re.search(r":([0-9]{1,5})\Z", settings.take("derp.server.stun_listen_addr", ""))
        arguments["stun_port"] = int(port[1]) if port else Derp.stun_port
        for key in ("derp.server.ipv4", "derp.server.ipv6"):
            if address := settings.take(key):
                text = f"{key} is left out, as {address} is the old relay's; if it stays, add it to config="
                comments.append(settings.leave(key, text))
        comments += _refusals(settings, "derp.server.stun_listen_addr", Derp, **arguments)
    else:
        settings.discard("derp.server.")
        settings.former.pop("derp.server.stun.enabled", None)
    is_default = not embedded and urls == [TAILSCALE_RELAYS] and not comments
    return None if is_default else Noted(library("Derp")(**_changed(Derp, arguments)), comments)


def policy(settings: Settings, folder: Path | None) -> Noted | None:
    """`folder` has the config.yaml, if that is a file of this machine."""
    path, random_port = settings.take("policy.path"), settings.former.pop("randomize_client_port", False)
    in_database = settings.values.get("policy.mode") == "database"
    if random_port and (path or in_database):
        settings.note("randomize_client_port", 'add "randomizeClientPort": true to the policy, which now has that')
    if in_database:
        settings.note("policy.mode", "the policy is in the database, and a server without that data allows everything")
        return None
    if not path:
        return Noted(library("HeadscalePolicy")(randomize_client_port=True), ()) if random_port else None
    name = posixpath.basename(path)
    near = [folder / each for each in (path, name) if not posixpath.isabs(each)] if folder else []
    file, texts = next((each for each in near if _is_file(each)), None), []
    if name.endswith((".yaml", ".yml")):
        file, name = None, f"{name.rpartition('.')[0]}.hujson"
        texts = [f"headscale no longer reads a policy in YAML; synth refuses the server until {name} has it as JSON"]
    elif file is None:
        texts = [f"{path} was not found; synth refuses the server until you copy that file here"]
    else:
        try:
            HeadscalePolicy.from_file(file)
        except ConfigError as error:
            texts = [f"synth refuses the policy: {each}" for each in error.problems[:_MAX_POLICY_MISTAKES]]
    if not settings.is_current:
        settings.program.change("Since 0.29, * in a policy means the tailnet's addresses, and no longer every address.")
    comments = [settings.leave("policy.path", text) for text in texts]
    return Noted(library("HeadscalePolicy.from_file")(str(file or name)), comments)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # its name is too long
        return False
