"""Turns a Corefile's plugins into the arguments of a `CoreDns` where they mean the same, and else `plugins`."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.dns.corefile.rules import NODE_RESOLVERS, is_under, key_zone, upstream_address, zone_name
from constructs_lib.dns.corefile.syntax import VARIABLE, Directive
from constructs_lib.dns.zones.dnssec import ORIGIN
from gatehouse.importing.coredns.reading import Reading, text_of
from gatehouse.importing.coredns.sections import Section, sections_of
from gatehouse.importing.program import STACK
from gatehouse.importing.python import Assign, Comment, Name, Noted, library

# As in the library's answers.py, which cannot be imported without starting Node.
EVERY_BLOCK = "*"
NOT_ANSWERING = frozenset(
    "bind bufsize cache cancel debug dnssec dnstap errors header health loadbalance log loop metadata minimal nsid "
    "pprof prometheus ready reload root timeouts trace transfer tsig".split()
)
_DEFAULT_CACHE_SECONDS = 30
_KUBEADM = ["fallthrough in-addr.arpa ip6.arpa", "pods insecure", "ttl 30"]
_AFTER_FILE = ("erratic", "etcd", "forward", "grpc", "loop", "secondary", "whoami")  # in CoreDNS's plugin.cfg
_NO_FILES = ("log", "rewrite", "template", "view", "errors")  # a word with a slash is a pattern or a text there


class Server:
    def __init__(self, reading: Reading, id: str, namespace: str) -> None:
        self._reading, self._id, self._namespace = reading, id, namespace
        self._all = sections_of(reading)
        self._sections = self._all.by_domain
        self._upstreams: dict[str, list[str]] = {}
        self._secret: Name | None = None
        self._secret_keys: list[str] = []

    def add(self) -> None:
        self._lift_forwards()
        cluster_dns, hosts, rewrites = self._lift_cluster(), self._lift_hosts(), self._lift_rewrites()
        self._hand_down()
        cache, transfers, plugins = self._lift_cache(), self._lift_transfers(), self._plugins(cluster_dns)
        arguments = {
            "zones": [each.zone for each in self._sections.values() if each.zone],
            "cluster_dns": cluster_dns,
            "forward": self._upstreams.get("."),
            "stub_domains": {_short(name): to for name, to in self._upstreams.items() if name != "."},
            "hosts": hosts,
            "rewrites": rewrites,
            "dnssec_keys": [library("DnssecKey.from_file")(each) for each in dict.fromkeys(self._all.key_files)],
            **transfers,
            "plugins": plugins,
            "corefile": self._all.needs_corefile and library("Corefile.from_file")(f"{self._id}.Corefile"),
            "env": self._env(),
        }
        given = {name: value for name, value in arguments.items() if value}
        program = self._reading.program
        if self._secret:
            secret = library("Secret")(STACK, f"{self._id}-keys", namespace=self._namespace, keys=self._secret_keys)
            program.add(Assign(self._secret, secret))
        call = library("CoreDns")(STACK, self._id, namespace=self._namespace, **given, **cache)
        program.add(*self._reading.comments, *([call] if given else []))
        program.imported["Corefile"] += bool(given)

    def _lift_forwards(self) -> None:
        for domain, section in self._sections.items():
            for forward in section.of("forward"):
                for upstream in forward.arguments[1:]:
                    if re.match(r"(\w+://)?(127\.|\[?::1\b)", upstream):
                        self._reading.note(forward.place, f"{upstream} is now the pod itself; name another upstream")
            match section.of("forward"):
                case [Directive(arguments=[source, *targets]) as forward] if is_under(domain, key_zone(source)):
                    targets = [each.removeprefix("dns://") for each in targets]
                    plain = all(each == NODE_RESOLVERS or upstream_address(each) for each in targets)
                    if plain and not section.zone and "/" not in domain:
                        self._upstreams[domain] = targets
                        section.drop("loop", *(() if forward.options else ("forward",)))

    def _lift_cluster(self) -> bool:
        if "." not in self._sections or not (plugins := self._sections["."].of("kubernetes")):
            return False
        options = sorted(map(text_of, plugins[0].options))
        if [*map(zone_name, plugins[0].arguments)] == ["cluster.local.", "in-addr.arpa.", "ip6.arpa."]:
            self._sections["."].drop(*(("kubernetes",) if options == _KUBEADM else ()))
        self._reading.program.change(
            "The new CoreDNS runs beside the cluster's own. Pods ask it only once it has the Service that the kubelet "
            'names: add service_name="kube-dns" and adopt=True.'
        )
        return True

    def _is_forwarded(self, name: str, domain: str) -> bool:
        """True if an argument for `name` would end up in this domain's block."""
        return domain in self._upstreams and self._all.taker(name) == domain and bool(re.fullmatch(ORIGIN, name))

    def _lift_hosts(self) -> dict[str, str | list[str]]:
        found: dict[str, list[str]] = {}
        for domain, section in self._sections.items():
            # The plugin also answers PTR queries, so a reverse zone from this block needs a copy of it.
            reverse = any(name.endswith(".arpa.") and each.parent == domain for name, each in self._sections.items())
            for hosts in () if reverse else section.of("hosts"):
                entries = [(name, line.name) for line in hosts.options for name in line.arguments]
                others = [text_of(line) for line in hosts.options if not is_ip_address(line.name)]
                whole = others == ["fallthrough"] and not hosts.arguments[1:]
                if whole and all(self._is_forwarded(zone_name(name), domain) for name, _ in entries):
                    for name, address in entries:
                        found.setdefault(_short(zone_name(name)), []).append(address)
                    section.drop("hosts")
        return {name: each[0] if len(each) == 1 else each for name, each in found.items()}

    def _lift_rewrites(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for domain, section in self._sections.items():
            pairs = [_renaming(each) for each in section.of("rewrite")]
            olds = [old.removeprefix("*.") for old, _ in pairs]
            # CoreDNS takes the first rule that matches, and `rewrites` the most specific.
            overlap = any(is_under(a, b) for i, a in enumerate(olds) for b in olds[:i])
            if pairs and not overlap and all(self._can_rewrite(domain, *pair) for pair in pairs):
                found |= {_short(old): _short(new) for old, new in pairs}
                section.drop("rewrite")
        return found

    def _can_rewrite(self, domain: str, old: str, new: str) -> bool:
        old, target = old.removeprefix("*."), new.removeprefix("*.")
        there = self._sections.get(self._all.taker(target) or "")
        is_own_zone = there is not None and there.parent == domain and bool(re.fullmatch(ORIGIN, target))
        return self._is_forwarded(old, domain) and (self._is_forwarded(target, domain) or is_own_zone)

    def _hand_down(self) -> None:
        """A zone that gets a block of its own keeps the plugins that its queries passed, such as `acl`."""
        for origin, section in self._sections.items():
            if section.parent:
                parent = self._sections[section.parent]
                section.plugins = [each for each in parent.plugins if _is_passed(each, origin)]
                for hosts in section.of("hosts") if origin.endswith(".arpa.") else ():
                    # It reads only the names in its own zones, which are by default the block's.
                    section.drop("hosts")
                    zones = hosts.arguments[1:] or [section.parent]
                    section.plugins.append(replace(hosts, arguments=[hosts.arguments[0], *zones]))
                for rewrite in parent.of("rewrite")[:1]:
                    text = f"{origin} now has a block of its own, which no rewrite leads into or out of; check each"
                    self._reading.note(rewrite.place, text)
        for section in self._sections.values():
            if not section.zone and not section.of("kubernetes", "secondary"):
                section.drop("transfer")
                if all(each.option("require") and _is_for_transfers(each) for each in section.of("tsig")):
                    section.drop("tsig")

    def _lift_cache(self) -> dict[str, int]:
        caches = [[*map(text_of, self._sections[domain].of("cache"))] for domain in self._upstreams]
        plain = Counter(int(each[0][6:]) for each in caches if each and re.fullmatch(r"cache [0-9]{1,9}", each[0]))
        seconds = 0 if not all(caches) else plain.most_common(1)[0][0] if plain else _DEFAULT_CACHE_SECONDS
        for domain, cache in zip(self._upstreams, caches, strict=True):
            self._sections[domain].drop(*(("cache",) if cache == [f"cache {seconds}"] else ()))
        return {} if seconds == _DEFAULT_CACHE_SECONDS else {"cache_seconds": seconds}

    def _lift_transfers(self) -> dict[str, Any]:
        """`secondaries` and `transfer_keys` are for every zone, so all zones must have had the same."""
        served = [each for each in self._sections.values() if each.zone]
        if not (transfer := _common(served, "transfer")) or len(transfer) > 1 or transfer[0].arguments:
            return {}
        addresses = [word for line in transfer[0].options for word in (line.arguments if line.name == "to" else [""])]
        if not all(map(upstream_address, addresses)):
            return {}
        keys, tsig = {}, _common(served, "tsig")
        if tsig and _is_for_transfers(tsig[0]):
            named = [line.arguments for line in tsig[0].option("secret")]
            if all(len(each) == 2 and each[1][2:-1] in self._reading.secrets for each in named):
                keys = {_short(zone_name(name)): self._ref(value[2:-1], tsig[0].place) for name, value in named}
        for section in served:
            section.drop("transfer", *(("tsig",) if keys else ()))
        return {"secondaries": addresses, "transfer_keys": keys}

    def _ref(self, variable: str, place: str) -> Any:
        self._secret = self._secret or self._reading.program.name(f"{self._id}-keys")
        if (key := self._reading.secrets[variable]) not in self._secret_keys:
            self._secret_keys.append(key)
        name = re.sub(r"\W", "_", f"TF_VAR_secret_{self._namespace}_{self._id}-keys_{key}")
        self._reading.note(place, f"a secret's value is not copied; set {name} to it when you deploy")
        return self._secret.dot("ref")(key)

    def _plugins(self, cluster_dns: bool) -> dict[str, list[Any]]:
        parents = {each.parent for each in self._sections.values()}
        for domain, section in list(self._sections.items()):
            answers = section.zone or domain in self._upstreams or (domain == "." and cluster_dns)
            if not answers and all(each.name in NOT_ANSWERING for each in section.plugins):
                del self._sections[domain]
                if domain not in parents:
                    self._reading.note(section.place, f"the block {domain} is left out, as nothing in it answers")
        sections = list(self._sections.values())
        names = dict.fromkeys(each.name for section in sections[1:2] for each in section.plugins)
        everywhere = [
            plugin for name in names if name not in ("forward", "kubernetes") for plugin in _common(sections, name)
        ]
        found = {EVERY_BLOCK: [each for plugin in everywhere for each in self._line(plugin, EVERY_BLOCK)]}
        shared = {each.name for each in everywhere}
        for domain, section in self._sections.items():
            own = (plugin for plugin in section.plugins if plugin.name not in shared)
            found[_short(domain)] = [each for plugin in own for each in self._line(plugin, domain)]
        return {domain: lines for domain, lines in found.items() if lines}

    def _line(self, plugin: Directive, domain: str) -> Iterator[Any]:
        text, comments = text_of(plugin), []
        if re.search("[^\t\n -~]", text) or "#" in text.partition("\n")[0]:
            why = f"synth refuses this {plugin.name} until it is in ASCII, with no '#' on its first line"
            comments.append(self._reading.leave(plugin.place, why))
        for path in _paths(plugin):
            why = f"{plugin.name} reads {path}, which the new pod lacks; mount it with volumes="
            comments.append(self._reading.leave(plugin.place, why))
        if (plugin.name == "forward" and domain in self._upstreams) or (plugin.name, domain) == ("kubernetes", "."):
            comments.append(Comment(f"This replaces the {plugin.name} plugin that the arguments above would write."))
        yield Noted(text, comments)

    def _env(self) -> dict[str, Any]:
        found = {}
        for plugin in (each for section in self._sections.values() for each in section.plugins):
            for name in (each[1] or each[2] for each in VARIABLE.finditer(text_of(plugin))):
                if name in self._reading.secrets:
                    found[name] = self._ref(name, plugin.place)
                else:
                    self._reading.note(plugin.place, f"synth refuses the server until env= has the variable {name}")
        return found


def _short(name: str) -> str:
    return name.removesuffix(".") or "."


def _renaming(rewrite: Directive) -> tuple[str, str]:
    """Returns the old and the new name, or empty ones for a rule that `rewrites` cannot express."""
    words = rewrite.arguments[rewrite.arguments[:1] == ["stop"] :]
    match [*words, *(word for line in rewrite.options for word in (line.name, *line.arguments))]:
        case ["name", old, new] | ["name", "exact", old, new] if "*" not in old + new:
            return zone_name(old), zone_name(new)
        case ["name", "suffix", old, new, "answer", "auto"] if old[:1] == new[:1] == ".":
            return f"*{zone_name(old)}", f"*{zone_name(new)}"
    return "", ""


def _is_passed(plugin: Directive, origin: str) -> bool:
    """True if the plugin has a say in a query for the zone before `file` answers it."""
    if plugin.name == "kubernetes":
        return any(is_under(origin, key_zone(each)) or is_under(key_zone(each), origin) for each in plugin.arguments)
    if plugin.name == "hosts" and plugin.option("fallthrough") and not origin.endswith(".arpa."):
        return any(is_under(zone_name(name), origin) for line in plugin.options for name in line.arguments)
    return plugin.name not in _AFTER_FILE


def _is_for_transfers(tsig: Directive) -> bool:
    others = [sorted([line.name, *line.arguments]) for line in tsig.options if line.name != "secret"]
    return not tsig.arguments and others == [["AXFR", "IXFR", "require"]]


def _common(sections: list[Section], name: str) -> list[Directive]:
    """Returns the plugins of this name, if every section has the same."""
    texts = {tuple(map(text_of, each.of(name))) for each in sections}
    return sections[0].of(name) if len(texts) == 1 else []


def _paths(plugin: Directive) -> Iterator[str]:
    for line in () if plugin.name in _NO_FILES else (replace(plugin, options=[]), *plugin.options):
        for word in line.arguments:
            is_file = word.startswith(("/", "./")) or line.name in ("tls", "secrets", "kubeconfig")
            if is_file and word not in (NODE_RESOLVERS, "/dev/null") and (plugin.name, line.name) != ("etcd", "path"):
                yield word
                break
