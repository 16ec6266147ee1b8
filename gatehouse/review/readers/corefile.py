"""What a Corefile serves, and through which plugins."""

import copy
import re
from collections.abc import Iterator

from constructs_lib.contract import REFUSING
from gatehouse.review.change import Change, Changes
from gatehouse.review.fields import arrow
from gatehouse.review.model import Finding, Level
from gatehouse.review.readers.signing import removal
from gatehouse.review.readers.zones import take_zones

_Blocks = dict[str, dict[str, str]]
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|#.*|\n|\S+')
_OF_THE_PROCESS = ("health", "ready")  # whichever block has them
_OWN_KEYS = "/etc/coredns-keys/"
_WIDENING = ("forward", "transfer")


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.of("ConfigMap"):
        if change.edited and all(isinstance(text, str) for text in change.get("data", "Corefile")):
            old, new = map(_blocks, change.get("data", "Corefile"))
            if old is not None and new is not None:
                change.take("data", "Corefile")
                yield from compare_blocks(change, old, new)


def _blocks(text: str) -> _Blocks | None:
    """Each server block's plugins, with their arguments. None if its braces do not match."""
    blocks: _Blocks = {"": {}}
    words: list[str] = []
    head, depth = "", 0
    for word in (word for word in _WORD.findall(text + "\n") if word[0] != "#"):
        depth += (word == "{") - (word == "}")
        if word == "{" and depth == 1:
            head, words = " ".join(words), []
            blocks.setdefault(head, {})
        elif (word == "\n" and depth <= 1) or (word == "}" and depth == 0):
            if words and not is_plumbing(" ".join(words)):
                block = blocks["" if words[0] in _OF_THE_PROCESS or (depth == 0 and word == "\n") else head]
                block[words[0]] = "; ".join(filter(None, (block.get(words[0]), " ".join(words[1:])))) or "on"
            words = []
        elif word != "\n":
            words.append(word)
        if depth < 0:
            return None
    return None if depth else blocks


def is_plumbing(line: str) -> bool:
    """Gatehouse's checksum of a zone, or its way to refuse other names."""
    return bool(re.fullmatch("nsid [0-9a-f]{12}", line)) or line == REFUSING


def _origins(words: list[str]) -> set[str]:
    return {re.sub(r"^\w+://|\.?(:\d+)?,?$", "", word).lower() + "." for word in words}


def _served(blocks: _Blocks) -> set[str]:
    """The zones that it answers for from a file or a transfer."""
    zones = set()
    for head, plugins in blocks.items():
        for plugin in plugins.keys() & {"file", "auto", "secondary"}:
            for arguments in plugins[plugin].split("; "):
                named = arguments.partition("{")[0].split()[plugin == "file" :]
                zones |= _origins(named if named and named != ["on"] else head.split())
    return zones


def _with_plain_heads(blocks: _Blocks) -> _Blocks:
    """In order, and with no final dots."""
    return {" ".join(sorted(re.sub(r"(?<=\w)\.(?=:|\s|$)", "", head).split())): blocks[head] for head in blocks}


def compare_blocks(change: Change, old: _Blocks, new: _Blocks) -> Iterator[Finding]:
    # Where a zone file comes or goes, the zone's own finding says so.
    files = [{origin for origin, _ in take_zones(copy.deepcopy(side))} for side in (change.before, change.after)]
    for zone in sorted(_served(old) - _served(new) - (files[0] - files[1])):
        name = zone.removesuffix(".") or "."
        yield Finding(Level.BLOCKED, "", f"zone {name} is removed from the Corefile of {change.subject}")
    old, new = _with_plain_heads(old), _with_plain_heads(new)
    for head in {**old, **new}:
        origins = _origins(head.split())
        if head in old and head in new:
            yield from _plugins(change, origins, old[head], new[head])
        elif origins != {"gatehouse.invalid."} and not origins <= files[0] ^ files[1]:
            plugins = new[head] if head in new else old[head]
            listed = ", ".join(f"{plugin} {words}".removesuffix(" on") for plugin, words in plugins.items())
            routine = head in new and not plugins.keys() & _WIDENING
            text = f"Corefile {'adds' if head in new else 'drops'} {head} ({listed})"
            yield change.say(Level.ROUTINE if routine else Level.CHECK, text)


def _keys(plugins: dict[str, str]) -> set[str]:
    words = f"{plugins.get('dnssec', '')} {plugins.get('sign', '')}"
    listed = re.findall(r"\bkey (?:file|aws_secretsmanager) (.*?)(?= key | cache_capacity | directory | })", words)
    return {re.sub(r"\.(key|private)$", "", key) for text in listed for key in text.split()}


def _plugins(change: Change, origins: set[str], old: dict[str, str], new: dict[str, str]) -> Iterator[Finding]:
    zones = ", ".join(sorted(origin.removesuffix(".") for origin in origins))
    name = f"zone {zones}" if zones else "other names" if origins else "the server"
    before, after = _keys(old), _keys(new)
    for key in sorted(key for key in before - after if not key.startswith(_OWN_KEYS)):
        yield removal(zones or ".", f"the key {key}", change.subject, last=not after)
    # Where the keys are Gatehouse's, their own findings say what these lines do.
    told = ("dnssec", "file", "sign") if any(key.startswith(_OWN_KEYS) for key in before | after) else ()
    for plugin in (plugin for plugin in {**old, **new} if plugin not in told):
        if old.get(plugin) != new.get(plugin):
            wider = plugin in ("acl", "transfer", "dnssec") or (plugin in _WIDENING and plugin not in old)
            text = f"for {name}, {plugin} {arrow(old.get(plugin), new.get(plugin))}"
            yield change.say(Level.CHECK if wider else Level.ROUTINE, text)
