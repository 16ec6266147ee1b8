"""Reports which zones a Corefile serves, and through which plugins."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from constructs_lib.checks.errors import ConfigError
from constructs_lib.contract import COMPANION, EMPTY_ZONE, FINGERPRINT, KEY_FOLDER, REFUSING, RELAY_PORT, TSIG_VARIABLE
from constructs_lib.dns.corefile.rules import key_zone
from constructs_lib.dns.corefile.syntax import Directive, Parser, split_words
from constructs_lib.dns.server import companion
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items
from gatehouse.review.fields import arrow, changed_lines
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import RELEASE
from gatehouse.review.pod_template import containers
from gatehouse.review.readers.signing import removal
from gatehouse.review.readers.zone_text import zone_files

Blocks = dict[tuple[str, ...], list[Directive]]
"""The plugins of each server block, by its sorted keys. What applies to the whole process has no key."""

NEW_COMPANION = "the sidecar for secondaries gets another version of Gatehouse's program"
_OF_THE_PROCESS = ("health", "ready")  # whichever block has them
_WIDENING = ("forward", "transfer")
_PLUMBING = re.compile(f"nsid {FINGERPRINT}|{re.escape(REFUSING)}")
_TRANSFER_KEYS = re.compile(rf"\{{ (secret \S+ \{{\${TSIG_VARIABLE}\w+\}} )+require AXFR IXFR \}}")
_RELAYING = [f"forward . 127.0.0.1:{RELAY_PORT} {{ max_fails 0 }}", "transfer { to * }"]
_SENDING_BACK = re.compile(r"bind 127\.0\.0\.1 forward \. 127\.0\.0\.1:\d+ \{ max_concurrent \d+ max_fails 0 \}")


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.of("Deployment", RELEASE):
        _explain_key_variables(change)
    for change in changes.of("ConfigMap"):
        before, after = change.get("data", COMPANION)
        if before and before != after and after == Path(companion.__file__).read_text(encoding="utf-8"):
            change.take("data", COMPANION)
            yield change.say(Level.ROUTINE, NEW_COMPANION)
        texts = change.get("data", "Corefile")
        if all(isinstance(text, str) for text in texts) and texts[0] != texts[1]:
            old, new = map(parse, change.take("data", "Corefile"))
            if old is None or new is None:
                lines = changed_lines(*texts)
                yield change.say(Level.CHECK, "its Corefile changes, and cannot be read as a Corefile", lines)
            else:
                yield from compare(change, old, new)


def _explain_key_variables(change: Change) -> None:
    """A transfer key's variable comes and goes with its line in the Corefile. One that changes is still reported."""
    old, new = (
        [items(at(each, "env")) for each in (at(side, "values"), *containers(at(side, "spec", "template")))]
        for side in (change.old, change.new)
    )
    for values in (each for each in change.get("values") if at(each, "env") == []):
        change.explain(values, "env")
    for side, other in ((old, new), (new, old)):
        staying = {str(at(variable, "name")) for listed in other for variable in listed}
        for listed in side:
            for index, name in enumerate(str(at(variable, "name")) for variable in listed):
                if name.startswith(TSIG_VARIABLE) and name not in staying and at(listed[index], "valueFrom"):
                    change.explain(listed, index)


def parse(text: str) -> Blocks | None:
    """Returns the server blocks with their snippets written out, or None if the syntax is wrong."""
    try:
        parser = Parser(list(split_words(text, "Corefile")), {})
    except ConfigError:
        return None
    inside = {id(word) for block in parser.blocks for word in block.imports}
    blocks: Blocks = {(): [Directive("import", [word.text]) for word in parser.imports if id(word) not in inside]}
    for block in parser.blocks:
        keys = tuple(sorted(re.sub(r"(?<=\w)\.(?=:|$)", "", key) for key in block.keys))
        blocks.setdefault(keys, []).extend(Directive("import", [word.text]) for word in block.imports)
        for plugin in block.directives:
            if not _PLUMBING.fullmatch(f"{plugin.name} {plugin.settings}"):
                blocks[() if plugin.name in _OF_THE_PROCESS else keys].append(plugin)
    return _without_relays(blocks)


def _without_relays(blocks: Blocks) -> Blocks:
    """Merges the two blocks of each zone that `dns/server/relay.py` serves into the one that they stand for."""
    inner = {key_zone(keys[0]): keys for keys in blocks if len(keys) == 1 and keys[0].endswith(f":{RELAY_PORT}")}
    merged = dict(blocks)
    for keys, plugins in blocks.items():
        if [f"{each.name} {each.settings}" for each in plugins[:4]][1::2] == _RELAYING and key_zone(keys[0]) in inner:
            acl, behind = plugins[2], {each.name: each for each in blocks[inner[key_zone(keys[0])]]}
            if behind.keys() == {"bind", "dnssec", "errors", "file", "transfer"}:
                notified = [address for line in behind["transfer"].option("to") for address in line.arguments]
                has_clients = "/" in acl.settings
                transfer = Directive("transfer", [], [Directive("to", ["*"] * has_clients + notified)])
                merged[keys] = [*[acl] * has_clients, transfer, behind["file"], behind["dnssec"], *plugins[4:]]
                del merged[inner[key_zone(keys[0])]]
    if len(merged) < len(blocks):
        for keys in inner.values():
            if _SENDING_BACK.fullmatch(" ".join(f"{each.name} {each.settings}" for each in blocks[keys])):
                del merged[keys]
    return merged


def compare(change: Change, old: Blocks, new: Blocks) -> Iterator[Finding]:
    # When a zone file is added or removed, the zone's own finding reports that.
    files = [{origin for origin, _, _ in zone_files(side)} for side in (change.before, change.after)]
    for zone in sorted(_served(old) - _served(new) - (files[0] - files[1])):
        name = zone.removesuffix(".") or "."
        yield Finding(Level.BLOCKED, "", f"zone {name} is removed from the Corefile of {change.subject}")
    for keys in {**old, **new}:
        origins = set(map(key_zone, keys))
        if keys in old and keys in new:
            yield from _compare_plugins(change, origins, old[keys], new[keys])
        elif origins != {EMPTY_ZONE} and not origins <= files[0] ^ files[1]:
            plugins = _settings(new[keys] if keys in new else old[keys])
            listed = ", ".join(f"{plugin} {words}".removesuffix(" on") for plugin, words in plugins.items())
            routine = keys in new and not plugins.keys() & _WIDENING
            text = f"Corefile {'adds' if keys in new else 'drops'} {' '.join(keys)} ({listed})"
            yield change.say(Level.ROUTINE if routine else Level.CHECK, text)


def _served(blocks: Blocks) -> set[str]:
    """Returns the zones that are answered from a file or a transfer."""
    return {
        key_zone(zone)
        for keys, plugins in blocks.items()
        for plugin in plugins
        if plugin.name in ("file", "auto", "secondary")
        for zone in plugin.arguments[plugin.name == "file" :] or keys
    }


def _settings(plugins: list[Directive]) -> dict[str, str]:
    found = defaultdict(list)
    for plugin in plugins:
        found[plugin.name].append(plugin.settings or "on")
    return {name: "; ".join(settings) for name, settings in found.items()}


def _signing_keys(plugins: list[Directive]) -> set[str]:
    options = (key for plugin in plugins if plugin.name in ("dnssec", "sign") for key in plugin.option("key"))
    return {re.sub(r"\.(key|private)$", "", name) for option in options for name in option.arguments[1:]}


def _only_for_transfers(plugins: list[Directive]) -> bool:
    """True unless it has a tsig plugin of another form than `transfer_keys` gives."""
    return all(_TRANSFER_KEYS.fullmatch(plugin.settings) for plugin in plugins if plugin.name == "tsig")


def _transfer_key_changes(old: list[Directive], new: list[Directive]) -> Iterator[str]:
    before, after = (
        {name for each in side if each.name == "tsig" for line in each.option("secret") for name in line.arguments[:1]}
        for side in (old, new)
    )
    if after and not before:
        yield f"a transfer must now be signed with {' or '.join(sorted(after))}; other secondaries stop updating"
    elif before and not after:
        if any(each.name == "transfer" for each in new):
            yield "a transfer no longer needs a key, so every client at an allowed address gets the whole zone"
        else:
            yield "the transfer keys are removed"
    else:
        yield from (f"a transfer may also be signed with {name}" for name in sorted(after - before))
        for name in sorted(before - after):
            yield f"a transfer may no longer be signed with {name}; a secondary that still uses that stops updating"


def _compare_plugins(
    change: Change, origins: set[str], old: list[Directive], new: list[Directive]
) -> Iterator[Finding]:
    zones = ", ".join(sorted(origin.removesuffix(".") for origin in origins))
    name = f"zone {zones}" if zones else "other names" if origins else "the server"
    old_keys, new_keys = _signing_keys(old), _signing_keys(new)
    ours = {key for key in old_keys | new_keys if key.startswith(f"{KEY_FOLDER}/")}
    for key in sorted(old_keys - new_keys - ours):
        yield removal(zones or ".", f"the key {key}", change.subject, last=not new_keys)
    # The findings about Gatehouse's keys cover these.
    reported: tuple[str, ...] = ("dnssec", "file", "sign") if ours else ()
    before, after = _settings(old), _settings(new)
    if ours and "sign" in before.keys() & after.keys() and ("dnssec" in before) != ("dnssec" in after):
        how = "signed one by one" if "dnssec" in after else "taken from the zone as it is signed whole"
        yield change.say(Level.ROUTINE, f"for {name}, answers are now {how}")
    if (transfers := list(_transfer_key_changes(old, new))) and _only_for_transfers(old) and _only_for_transfers(new):
        yield from (change.say(Level.CHECK, f"for {name}, {text}") for text in transfers)
        reported += ("tsig",)
    for plugin in {**before, **after}:
        if plugin not in reported and before.get(plugin) != after.get(plugin):
            wider = plugin in ("acl", "transfer", "dnssec", "tsig") or (plugin in _WIDENING and plugin not in before)
            text = f"for {name}, {plugin} {arrow(before.get(plugin), after.get(plugin))}"
            yield change.say(Level.CHECK if wider else Level.ROUTINE, text)
