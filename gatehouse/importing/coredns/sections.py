"""Regroups a Corefile's blocks as a `CoreDns` has them: one for each domain, and one for each zone that it serves."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.dns.corefile import rules
from constructs_lib.dns.corefile.rules import is_under, key_zone
from constructs_lib.dns.corefile.syntax import Block, Directive
from constructs_lib.dns.zones.dnssec import ORIGIN
from gatehouse.importing.coredns import zones
from gatehouse.importing.coredns.files import File
from gatehouse.importing.coredns.reading import Reading
from gatehouse.importing.python import Name

_DOMAIN = re.compile(rf"{ORIGIN}|\.|[-/.0-9]+in-addr\.arpa\.")
_POD_OWN = ("health", "ready", "reload", "root", "on")
_ZONE_PLUGINS = ("file", "auto", "sign")
_METRICS_ADDRESSES: tuple[list[str], ...] = ([], [":9153"], ["0.0.0.0:9153"])


@dataclass
class Section:
    plugins: list[Directive]
    place: str
    zone: Name | None = None
    """The variable of the zone that it serves."""
    parent: str | None = None
    """The domain whose block had this zone's file."""

    def of(self, *names: str) -> list[Directive]:
        return [each for each in self.plugins if each.name in names]

    def drop(self, *names: str) -> None:
        self.plugins = [each for each in self.plugins if each.name not in names]


@dataclass
class Sections:
    by_domain: dict[str, Section] = field(default_factory=dict)
    key_files: list[str] = field(default_factory=list)
    needs_corefile: bool = False

    def taker(self, name: str) -> str | None:
        """Returns the domain whose section gets the queries for a name."""
        return max((each for each in self.by_domain if is_under(name, each)), key=len, default=None)


def sections_of(reading: Reading) -> Sections:
    sections, blocks = Sections(), _blocks_by_domain(reading)
    for domain, same in blocks.items():
        if len(same) > 1:
            sections.needs_corefile = True
            reading.note(
                same[0].place,
                f"{domain} has {len(same)} server blocks, for different clients or addresses; synth refuses this "
                "server until they are in the file of corefile=",
            )
        else:
            plugins = [kept for each in same[0].directives if (kept := _in_a_pod(reading, each))]
            sections.by_domain[domain] = Section(plugins, same[0].place)
    for domain, section in list(sections.by_domain.items()):
        block = blocks[domain][0]
        for plugin, path, file, origin in _zone_files(reading, block, domain):
            taker = max((each for each in blocks if is_under(origin, each)), key=len, default=None)
            served = sections.by_domain.get(origin)
            if taker == domain and _DOMAIN.fullmatch(origin) and not (served and served.zone):
                served = sections.by_domain.setdefault(origin, Section([], plugin.place, parent=domain))
                served.zone = _zone(reading, plugin, path, file, origin)
            elif taker is None or taker == domain or blocks[taker][0] is not block:
                text = f"the zone {origin} is left out, as its block does not get all its queries; add it to zones="
                reading.note(plugin.place, text)
        if section.zone or any(each.parent == domain for each in sections.by_domain.values()):
            sections.key_files += _key_files(reading, section)
            section.drop("dnssec")
        section.drop(*_ZONE_PLUGINS)
    return sections


def _blocks_by_domain(reading: Reading) -> dict[str, list[Block]]:
    """Takes the blocks on port 53, or if there are none, on the port that most of them have."""
    keyed = [(re.sub(r":\{[$%].*\}$", "", key), block) for block in reading.blocks for key in block.keys]
    heard = [(key, block, rules.listeners(replace(block, keys=[key]))) for key, block in keyed]
    ports = Counter(each.port for _, _, listeners in heard for each in listeners if each.scheme == "dns")
    port = 53 if 53 in ports or not ports else ports.most_common(1)[0][0]
    if port != 53:
        reading.program.change(f"CoreDNS listened on port {port}, and the new Service has port 53.")
    found: dict[str, list[Block]] = {}
    for key, block, listeners in heard:
        if not listeners or not _DOMAIN.fullmatch(listeners[0].zone):
            reading.note(block.place, f"the block {key} is left out; write out its domains, and import it again")
        elif listeners[0][1:] != (port, "dns"):
            reading.note(block.place, f"the block {key} is left out, as a CoreDns has only plain DNS on one port")
        else:
            found.setdefault(listeners[0].zone, []).append(block)
    return found


def _in_a_pod(reading: Reading, plugin: Directive) -> Directive | None:
    """Returns the plugin as the new pod needs it, or None if Gatehouse does its work."""
    if plugin.name == "prometheus" and plugin.arguments not in _METRICS_ADDRESSES:
        reading.note(plugin.place, f"metrics move from {plugin.arguments[0]} to :9153; change what collects them")
    if plugin.name == "bind":
        text = f"`bind {' '.join(plugin.arguments)}` is left out, so all who reach the Service get these answers"
        reading.note(plugin.place, text)
    if plugin.name in (*_POD_OWN, "bind", "prometheus") or (plugin.name == "errors" and not plugin.options):
        return None
    return _with_entries(reading, plugin) if plugin.name == "hosts" else plugin


def _with_entries(reading: Reading, hosts: Directive) -> Directive:
    """Moves the entries of a hosts plugin's file into its braces."""
    path, entries = next(iter(hosts.arguments), None), []
    if path is None and not any(is_ip_address(each.name) for each in hosts.options):
        path = "/etc/hosts"
    if path not in (None, "/dev/null"):
        found = reading.neighbours.find(str(path))
        lines = [line.partition("#")[0].split() for each in found for line in each.text.split("\n")]
        entries = [Directive(words[0], words[1:]) for words in lines if words[1:] and is_ip_address(words[0])]
        if not found:
            reading.note(hosts.place, f"the names in {path} are missing; import that file too, or add them to hosts=")
        elif posixpath.basename(str(path)) == "NodeHosts":
            reading.note(hosts.place, "k3s keeps NodeHosts up to date, and this is a copy; add each new node yourself")
    options = [each for each in hosts.options if each.name != "reload"]
    return replace(hosts, arguments=["/dev/null", *hosts.arguments[1:]], options=[*entries, *options])


def _zone_files(reading: Reading, block: Block, domain: str) -> Iterator[tuple[Directive, str, File | None, str]]:
    """Yields the plugin, the path, the file and the origin of each zone."""
    root = next((each.arguments[0] for each in block.of("root")), "")
    for plugin in block.of("sign", "file"):
        path = posixpath.join(root, plugin.arguments[0])
        if plugin.name == "file" and block.of("sign") and path.endswith(".signed"):
            continue
        file = next(iter(reading.neighbours.find(path)), None)
        for origin in map(key_zone, plugin.arguments[1:] or [domain]):
            stated = zones.stated_origin(file, reading.neighbours) if file and origin == "." else None
            yield plugin, path, file, stated or origin
    for plugin in block.of("auto"):
        yield from _auto_files(reading, plugin, root, domain)


def _auto_files(
    reading: Reading, auto: Directive, root: str, domain: str
) -> Iterator[tuple[Directive, str, File, str]]:
    folder, *naming = next((each.arguments for each in auto.option("directory") if each.arguments), ["."])
    found = [] if naming else reading.neighbours.find(posixpath.join(root, folder, "db.*"))
    text = "only the zones that were found are served" if found else "its zones are left out; import their files"
    reading.note(auto.place, f"auto watches {folder}, and {text}. For zones that others write, use a DnsZoneManager")
    for file in found:
        origin = key_zone(posixpath.basename(file.name).removeprefix("db."))
        if any(is_under(origin, key_zone(each)) for each in auto.arguments or [domain]):
            yield auto, file.name, file, origin


def _zone(reading: Reading, plugin: Directive, path: str, file: File | None, origin: str) -> Name:
    if plugin.option("fallthrough"):
        reading.note(plugin.place, f"names that {origin} lacks no longer fall through; add them, or use hosts= for it")
    if file:
        return zones.add_zone(reading.program, file, origin, reading.neighbours)
    comment = reading.leave(plugin.place, f"{path} was not found; synth refuses the zone until you copy that file here")
    return zones.add_missing(reading.program, path, origin, comment)


def _key_files(reading: Reading, section: Section) -> Iterator[str]:
    for plugin in section.of("dnssec", "sign"):
        text = (
            "synth refuses the server until both files of each DNSSEC key are in keys/; do not commit the .private one"
        )
        reading.note(plugin.place, text)
        paths = [path for key in plugin.option("key") if key.arguments[:1] == ["file"] for path in key.arguments[1:]]
        for path in paths or ["KEY"]:
            yield f"keys/{re.sub(r'[.](key|private)$', '', posixpath.basename(path))}.key"
