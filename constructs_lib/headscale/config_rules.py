"""Checks the finished configuration for settings that headscale 0.29 would exit on, or would ignore."""

import ipaddress
import re
from collections.abc import Container, Mapping
from datetime import timedelta
from typing import Any

from constructs_lib.checks.arguments import MAX_PORT, is_ip_address
from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.headscale.durations import go_duration
from constructs_lib.headscale.settings import DATA_FOLDER, HTTP_PORT

# The ranges that Tailscale's clients are built for.
RANGES = {"prefixes.v4": "100.64.0.0/10", "prefixes.v6": "fd7a:115c:a1e0::/48"}
MIN_EPHEMERAL_TIMEOUT = timedelta(seconds=65)

_DOMAIN = re.compile(r"(?=.{1,254}\Z)[-\w]{1,63}(?:\.[-\w]{1,63})*\.?", re.ASCII)
_CHOICES = {
    "log.format": ("text", "json"),
    "log.level": ("trace", "debug", "info", "warn", "error", "fatal", "panic", "disabled"),
    "oidc.pkce.method": ("S256", "plain"),
    "policy.mode": ("file", "database"),
    "prefixes.allocation": ("sequential", "random"),
}
ARGUMENTS = {
    "server_url": "host",
    "dns.base_domain": "base_domain",
    "dns.extra_records": "extra_records",
    "dns.magic_dns": "magic_dns",
    "dns.nameservers.global": "nameservers",
    "dns.nameservers.split": "split_dns",
    "dns.override_local_dns": "override_local_dns",
    "dns.search_domains": "search_domains",
    **dict.fromkeys(("prefixes", *RANGES), "prefixes"),
}


def _network(text: object) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(str(text), strict=False) if re.fullmatch(r"[^/%]+/\d+", str(text)) else None
    except ValueError:
        return None


def _dotted(name: str) -> str:
    return "." + name.lower().removesuffix(".")


class Rules:
    def __init__(self, problems: Problems, config: Mapping[str, Any], overridden: Container[str]) -> None:
        """Checks `config`, which has dotted keys."""
        self._problems, self._config, self._overridden = problems, config, overridden

    def check(self) -> None:
        for key, allowed in _CHOICES.items():
            if key in self._config and not is_token(self._config[key]):
                self._problems.choice(self._name(key), self._config[key], allowed)
        for check in (
            self._names,
            self._prefixes,
            self._resolvers,
            self._records,
            self._relays,
            self._logins,
            self._files,
            self._listeners,
            self._others,
        ):
            check()

    def _name(self, key: str) -> str:
        return f"config's {key}" if key in self._overridden else ARGUMENTS.get(key, key)

    def _wrong(self, key: str, value: object, fix: str) -> None:
        self._problems.add(f"{self._name(key)} has {shown(value)}; {fix}")

    def _domain(self, key: str, value: object) -> bool:
        if not (good := isinstance(value, str) and bool(_DOMAIN.fullmatch(value))):
            self._wrong(key, value, "write a DNS name that is known at synth, such as 'ts.example.com'")
        return good

    def _names(self) -> None:
        url = re.fullmatch(r"https?://([-\w.]+|\[[0-9a-fA-F:]+\])(?::\d+)?/?", str(self._config.get("server_url")))
        if url is None:
            self._problems.add("config's server_url must be http:// or https://, a host, and an optional port")
        base = self._config.get("dns.base_domain")
        if not base:
            if self._config.get("dns.magic_dns", True):
                self._problems.add("MagicDNS needs a domain for the machines; pass base_domain=, or magic_dns=False")
        elif self._domain("dns.base_domain", base) and url and _dotted(url[1]).endswith(_dotted(base)):
            self._problems.add(
                f"the server's host {url[1]} is in {self._name('dns.base_domain')} {base}, where clients look only "
                f"for machines; use a domain beside the host, such as 'ts.{base}'"
            )

    def _prefixes(self) -> None:
        if not any(self._config.get(key) for key in RANGES):
            self._problems.add(f"prefixes is empty; give it a part of {' or '.join(RANGES.values())}")
        for key, whole in RANGES.items():
            if text := self._config.get(key):
                network, usual = _network(text), ipaddress.ip_network(whole)
                if network is None or network[0] not in usual or network[-1] not in usual:
                    self._wrong(key, text, f"clients work only in {whole}, so write that or a part of it")
                elif network.num_addresses < 4:
                    self._wrong(key, text, "that leaves no address for a machine, so use a shorter prefix")
        for text in self._config.get("trusted_proxies", ()):
            if not is_token(text) and not getattr(_network(text), "prefixlen", 0):
                self._wrong("trusted_proxies", text, "write the prefix that the proxies are in, and not /0")

    def _resolvers(self) -> None:
        resolvers = [("dns.nameservers.global", server) for server in self._config.get("dns.nameservers.global", ())]
        if self._config.get("dns.override_local_dns", True) and not resolvers:
            self._problems.add("override_local_dns needs global nameservers; pass nameservers=, or turn it off")
        for domain, servers in self._config.get("dns.nameservers.split", {}).items():
            self._domain("dns.nameservers.split", domain)
            listed = self._problems.members(f"{self._name('dns.nameservers.split')}[{shown(domain)}]", servers)
            resolvers += [("dns.nameservers.split", server) for server in listed]
        for key, server in resolvers:
            if not (
                isinstance(server, str) and (is_token(server) or is_ip_address(server) or server[:8] == "https://")
            ):
                self._wrong(key, server, "give an IP address with no port, an https:// resolver or a CoreDns")
        for domain in self._config.get("dns.search_domains", ()):
            self._domain("dns.search_domains", domain)

    def _records(self) -> None:
        if "dns.extra_records" in self._config and "dns.extra_records_path" in self._config:
            self._problems.add("extra_records excludes config's dns.extra_records_path; remove one")
        for record in self._config.get("dns.extra_records", ()):
            match record:
                case {"name": name, "type": "A" | "AAAA" as kind, "value": str(value)}:
                    self._domain("dns.extra_records", name)
                    if not is_token(value) and not (is_ip_address(value) and (":" in value) == (kind == "AAAA")):
                        self._wrong("dns.extra_records", value, "clients read only A and AAAA, so give an IP address")
                case _:
                    self._wrong("dns.extra_records", record, "give it a name, the type A or AAAA, and an IP address")

    def _relays(self) -> None:
        embedded, paths = self._config.get("derp.server.enabled"), self._config.get("derp.paths")
        if not (embedded or paths or self._config.get("derp.urls")):
            self._problems.add("derp has no relay, and headscale needs one; give it urls=, or embedded=True")
        for url in self._config.get("derp.urls", ()):
            if not is_token(url) and not str(url).startswith(("http://", "https://")):
                self._wrong("derp.urls", url, "write an http:// or https:// address")
        if embedded and not paths and not self._config.get("derp.server.automatically_add_embedded_derp_region", True):
            self._problems.add("config leaves the embedded relay out of the map; list a map of it in derp.paths")
        if embedded and str(self._config.get("server_url")).startswith("http://"):
            self._problems.add("clients reach a relay only over HTTPS; pass tls=, or drop Derp(embedded=True)")

    def _logins(self) -> None:
        if "oidc.issuer" not in self._config:
            for key in (key for key in self._config if key.startswith("oidc.")):
                self._problems.add(f"config's {key} has no effect; pass oidc=Oidc(...) too")
        elif "openid" not in self._config.get("oidc.scope", ["openid"]):
            self._wrong("oidc.scope", self._config["oidc.scope"], "every login needs 'openid', so add that")
        for domain in self._config.get("oidc.allowed_domains", ()):
            if "@" in str(domain):
                self._wrong("oidc.allowed_domains", domain, "that matches no address, so drop the '@'")

    def _files(self) -> None:
        paths = [("derp.paths", path) for path in self._config.get("derp.paths", ())]
        paths += [(key, self._config[key]) for key in ("dns.extra_records_path",) if key in self._config]
        for key, path in paths:
            if not str(path).startswith(f"{DATA_FOLDER}/"):
                self._wrong(key, path, f"the pod has no such file, so put it on the volume, at {DATA_FOLDER}")

    def _listeners(self) -> None:
        taken = {HTTP_PORT}
        for key in ("metrics_listen_addr", "grpc_listen_addr"):
            if address := self._config.get(key):
                port = re.search(r":([0-9]{4,5})\Z", address)
                if not port or not 1024 <= int(port[1]) <= MAX_PORT or int(port[1]) in taken:
                    self._wrong(key, address, f"end it with a free port from 1024 to {MAX_PORT}")
                taken.add(int(port[1]) if port else 0)

    def _others(self) -> None:
        def duration(key: str, default: str) -> timedelta | None:
            return go_duration(self._config.get(key, default))

        timeout = duration("node.ephemeral.inactivity_timeout", "120s")
        if timeout is not None and timeout <= MIN_EPHEMERAL_TIMEOUT:
            self._problems.add("config's node.ephemeral.inactivity_timeout is too short; make it more than 65s")
        interval, limit = (
            duration("node.routes.ha.probe_interval", "10s"),
            duration("node.routes.ha.probe_timeout", "5s"),
        )
        second = timedelta(seconds=1)
        if interval and limit is not None and not (second <= limit < interval and interval >= 2 * second):
            self._problems.add(
                "config's node.routes.ha needs 1s <= probe_timeout < probe_interval, which is 2s or more"
            )
        for key in (
            f"tuning.{name}" for name in ("node_store_batch_size", "node_store_batch_timeout", "batch_change_delay")
        ):
            value = self._config.get(key)
            if (isinstance(value, int) and value < 1) or go_duration(value) == timedelta():
                self._wrong(key, value, "make it more than 0")
        expiry = self._config.get("node.expiry", "0")
        if not is_token(expiry) and not re.fullmatch(r"0|(\d+y)?(\d+w)?(\d+d)?(\d+h)?(\d+m)?(\d+s)?(\d+ms)?", expiry):
            self._wrong("node.expiry", expiry, "write a time such as '180d', or '0' for never")
        if self._config.get("policy.mode") == "database" and "policy.path" in self._config:
            self._problems.add("config's policy.mode is database, so policy= would be ignored; remove one")
        if not re.fullmatch(r"((127\.0\.0\.1|localhost|\[::1\]):\d+)?", self._config.get("metrics_listen_addr", "")):
            self._problems.add(
                "config's metrics_listen_addr would open metrics and debug pages with no login; "
                "keep it on 127.0.0.1, and use kubectl port-forward"
            )
