"""Checks the arguments of a CoreDns together, as the Corefile that they add up to."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from constructs_lib.checks.arguments import check_number, is_ip_address
from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import COREDNS_FOLDER, KEY_FOLDER, SHARD_FOLDER
from constructs_lib.dns.corefile import rules, silent
from constructs_lib.dns.corefile.reader import Corefile
from constructs_lib.dns.corefile.rules import NODE_RESOLVERS, is_under, zone_name
from constructs_lib.dns.corefile.syntax import Block, Word, split_words
from constructs_lib.dns.server import config, transfer_keys
from constructs_lib.dns.server.answers import Answers
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.image import Image, as_image
from constructs_lib.pods.process import Process
from constructs_lib.resources.config_map import ConfigMapGenerator
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.service import ServiceSettings

_OFFICIAL_IMAGES = ("docker.io/coredns/coredns", "registry.k8s.io/coredns/coredns")


@dataclass(frozen=True)
class ServerConfig:
    answers: Answers
    corefile: Corefile | None
    """The user's own server blocks."""
    port: int
    blocks: Sequence[Block]
    """All the server blocks: ours and the user's."""

    @property
    def reads_cluster(self) -> bool:
        return any(block.of("kubernetes") for block in self.blocks)

    @property
    def taken_zones(self) -> set[str]:
        """The zones whose queries all go to one of the blocks."""
        return _reachable([block for block in self.blocks if not block.of("view")], self.port)

    @property
    def own_lines(self) -> list[str]:
        return self.corefile.render().split("\n")[:-1] if self.corefile else []


def _check_together(arguments: Arguments, answers: Answers, service_type: str) -> None:
    for zone in [*answers.origins, *answers.upstreams.keys() - {"."}]:
        if answers.cluster_domain and is_under(zone_name(answers.cluster_domain), zone):
            arguments.add(f"{zone} would take the queries for {answers.cluster_domain} from cluster_dns; drop one")
    if answers.transfer_clients and not answers.secondaries:
        arguments.add("transfer_clients needs secondaries=, which are the addresses to notify; add them")
    if answers.transfer_keys and not answers.secondaries:
        arguments.add("transfer_keys needs secondaries=, without which no zone is transferred; add them")
    if answers.secondaries and not answers.origins and not answers.zone_folder:
        arguments.add("has secondaries, but no zone to transfer; give it zones=")
    if answers.cluster_domain and "." not in answers.upstreams:
        arguments.warnings.append(
            f"pods that use it cannot resolve names outside the cluster; add forward=[{NODE_RESOLVERS!r}]"
        )
    if "." in answers.upstreams and service_type == "LoadBalancer":
        arguments.warnings.append(
            "forwards for anyone who reaches its load balancer; unless that is private, it is an open resolver"
        )


def checked_config(
    arguments: Arguments,
    answers: Answers,
    corefile: Corefile | None,
    process: Process,
    service: ServiceSettings,
    chart: Chart | None,
    image: str | Image,
    overrides: Sequence[object],
) -> ServerConfig:
    """Checks the whole Corefile that the arguments add up to. `overrides` are those that can add mounts."""
    check_number(arguments, "cache_seconds", answers.cache_seconds, 0)
    _check_together(arguments, answers, service.type)
    if process.single_node_volumes:
        arguments.add("volumes has a claim for one node, but a rollout runs two pods; use ReadWriteMany")
    corefile = corefile if isinstance(corefile, Corefile) else None
    if not any(
        (
            answers.origins,
            answers.upstreams,
            answers.cluster_domain,
            answers.hosts,
            answers.plugins,
            answers.zone_folder,
            corefile,
        )
    ):
        arguments.add("has nothing to answer; give it zones=, forward= or both")
    port = config.STANDARD_PORT if chart or corefile or answers.zone_folder else config.DNS_PORT
    mounted = {**process.volumes, **({answers.zone_folder: None} if answers.zone_folder else {})}
    blocks: list[Block] = []
    with arguments.catching():
        blocks = _server_blocks(arguments, answers, port, corefile, process.env, mounted)
    arguments.add(*dict.fromkeys(rules.fatal(blocks, service.cluster_ip)))
    arguments.warnings.extend(dict.fromkeys(silent.unreached(blocks)))
    arguments.warnings.extend(dict.fromkeys(transfer_keys.written_secrets(blocks)))
    with suppress(ConfigError):  # a bad image is reported where it is used
        if as_image(image).full_name in _OFFICIAL_IMAGES:  # another may have more plugins, and files
            arguments.add(*dict.fromkeys(rules.unknown(blocks)))
            arguments.add(*(transfer_keys.image_problems(as_image(image)) if answers.transfer_keys else ()))
            _check_hosts_files(arguments, blocks, dict.fromkeys(_mount_paths(overrides)) | mounted)
    return ServerConfig(answers, corefile, port, blocks)


def _check_hosts_files(arguments: Arguments, blocks: Sequence[Block], mounted: Mapping[str, object]) -> None:
    """A plugin that lists names itself still serves those, so its missing file gets only a warning."""
    for hosts, path in (each for each in silent.hosts_files(blocks) if each[1] not in mounted):
        for problem in _missing_files([(hosts.place, path)], mounted, "give the names to hosts="):
            if any(is_ip_address(line.name) for line in hosts.options):
                arguments.warnings.append(f"{problem}. If the names in its braces are all, write /dev/null")
            else:
                arguments.add(problem)


def _mount_paths(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        if "mountPath" in value:
            yield str(value["mountPath"])
        value = list(value.values())
    for member in value if isinstance(value, list | tuple) else ():
        yield from _mount_paths(member)


def _server_blocks(
    problems: Problems,
    answers: Answers,
    port: int,
    corefile: Corefile | None,
    env: Mapping[str, object],
    mounted: Mapping[str, object],
) -> list[Block]:
    """Parses the whole Corefile, and refuses a variable or a file that the pod does not have."""
    words: list[Word] = []
    for zone, listed in answers.servers({}).items():
        pieces = [(f"{zone}:{port} {{", "its arguments"), *(("\n".join(p.lines), p.place) for p in listed), ("}", "")]
        words += [Word(w.text, place, w.starts_line, w.span) for text, place in pieces for w in split_words(text, "")]
    known = {name: value for name, value in env.items() if isinstance(value, str) and not is_token(value)}
    ours = Corefile("", words)
    parsed = [each.parse(known) for each in (ours, corefile) if each]
    for name, place in (ours.variables | (corefile.variables if corefile else {})).items():
        if name not in env:
            problems.add(f"{place} reads the variable {name}; set it in env=")
    blocks = [block for each in parsed for block in each.blocks]
    needed = [each for each in rules.needed_files(blocks) if each[0] != "Corefile"]
    needed += [(word.place, word.text) for each in parsed for word in each.imports if not re.search("[*?]", word.text)]
    _check_files(problems, needed, mounted)
    if corefile and not any("{" in key for block in parsed[1].blocks for key in block.keys):
        _check_own_blocks(problems, answers, parsed[1].blocks, port)
    return blocks


def _check_files(problems: Problems, needed: Iterable[tuple[str, str]], mounted: Mapping[str, object]) -> None:
    folders = {str(folder).rstrip("/") for folder in mounted}
    for taken in sorted(folders & {COREDNS_FOLDER, KEY_FOLDER, config.SIGNED_FOLDER, SHARD_FOLDER}):
        problems.add(f"volumes has {taken}, where Gatehouse mounts its own files; use another folder, such as /etc/own")
    problems.add(*_missing_files(needed, mounted, "give a zone file to zones="))


def _missing_files(needed: Iterable[tuple[str, str]], mounted: Mapping[str, object], fix: str) -> Iterator[str]:
    folders = {str(folder).rstrip("/"): source for folder, source in mounted.items()}
    for place, path in (each for each in needed if "{" not in each[1]):
        folder = max((each for each in folders if path.startswith(f"{each}/")), key=len, default="")
        files, name = folders.get(folder), path.removeprefix(f"{folder}/")
        if not folder:
            yield (
                f"{place} reads {path}, which the pod does not have; {fix}, "
                "or mount a folder such as /etc/own with volumes=, and read it from there"
            )
        elif isinstance(files, ConfigMapGenerator) and not {name, f"{name}.key"} & {*files.keys}:
            yield f"{place} reads {path}, but {files.node.path} has only {', '.join(files.keys)}; correct it"


def _reachable(blocks: Sequence[Block], port: int) -> set[str]:
    """Returns the zones of the blocks that the Service reaches."""
    zones = set()
    for block in blocks:
        bound = [address for bind in block.of("bind") for address in bind.arguments]
        if not bound or not all(address == "lo" or address.startswith(("127.", "::1")) for address in bound):
            zones |= {each.zone for each in rules.listeners(block) if each.port == port}
    return zones


def _check_own_blocks(problems: Problems, answers: Answers, blocks: Sequence[Block], port: int) -> None:
    zones = _reachable(blocks, port)
    if blocks and not zones:
        problems.add(f"corefile has no server block on port {port} that its Service can reach; change the port or bind")
    for name in (*answers.hosts, *answers.rewrites, *answers.rewrites.values()):
        if zone := next((zone for zone in sorted(zones) if is_under(name, zone)), None):
            problems.add(f"hosts or rewrites has {name}, which the block {zone} of corefile answers; put it there")
