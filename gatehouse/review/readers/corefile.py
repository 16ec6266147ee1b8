"""What a Corefile serves, and through which plugins."""

import re
from collections.abc import Iterator

from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at
from gatehouse.review.fields import arrow
from gatehouse.review.model import Finding, Level
from gatehouse.review.readers.zone_text import origin_of

_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|#.*|\n|\S+')
_OF_THE_PROCESS = ("health", "ready")  # whichever block has them
_WIDENING = ("forward", "transfer")


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.of("ConfigMap"):
        if change.edited and all(isinstance(text, str) for text in change.get("data", "Corefile")):
            old, new = map(_blocks, change.get("data", "Corefile"))
            if old is not None and new is not None:
                change.take("data", "Corefile")
                yield from _compared(change, old, new)


def _blocks(text: str) -> dict[str, dict[str, str]] | None:
    """Each server block's plugins, with their arguments. None if its braces do not match."""
    blocks: dict[str, dict[str, str]] = {"": {}}
    words: list[str] = []
    head, depth = "", 0
    for word in (word for word in _WORD.findall(text + "\n") if word[0] != "#"):
        depth += (word == "{") - (word == "}")
        if word == "{" and depth == 1:
            head, words = " ".join(words), []
            blocks.setdefault(head, {})
        elif (word == "\n" and depth <= 1) or (word == "}" and depth == 0):
            if words and not (words[0] == "nsid" and re.fullmatch("[0-9a-f]{12}", words[-1])):  # that is a checksum
                block = blocks["" if words[0] in _OF_THE_PROCESS or (depth == 0 and word == "\n") else head]
                block[words[0]] = "; ".join(filter(None, (block.get(words[0]), " ".join(words[1:])))) or "on"
            words = []
        elif word != "\n":
            words.append(word)
        if depth < 0:
            return None
    return None if depth else blocks


def _compared(change: Change, old: dict[str, dict[str, str]], new: dict[str, dict[str, str]]) -> Iterator[Finding]:
    files = [{origin_of(text, key) for key, text in at(side, "data").items()} for side in (change.before, change.after)]
    for head in {**old, **new}:
        before, after = old.get(head), new.get(head)
        origin = re.sub(r"^\w+://|\.?(:\d+)?$", "", head).lower() + "."
        name = f"zone {origin.removesuffix('.')}" if origin != "." else "other names" if head else "the server"
        serves = [side is not None and bool(side.keys() & {"file", "auto", "secondary"}) for side in (before, after)]
        if (before is None or after is None) and serves == [origin in side for side in files] and any(serves):
            continue  # the zone's own finding says that it comes or goes
        if serves == [True, False] and not any(
            key.split(":")[0] == head.split(":")[0] for key in new.keys() - old.keys()
        ):
            yield Finding(Level.BLOCKED, "", f"{name} is removed from the Corefile of {change.subject}")
        if before is None or after is None:
            plugins = ", ".join(
                f"{plugin} {words}".removesuffix(" on") for plugin, words in (before or after or {}).items()
            )
            routine = before is None and not (after or {}).keys() & _WIDENING
            text = f"Corefile {'adds' if before is None else 'drops'} {head} ({plugins})"
            yield change.say(Level.ROUTINE if routine else Level.CHECK, text)
            continue
        for plugin in {**before, **after}:
            if before.get(plugin) != after.get(plugin):
                wider = plugin in ("acl", "transfer", "dnssec") or (plugin in _WIDENING and plugin not in before)
                text = f"for {name}, {plugin} {arrow(before.get(plugin), after.get(plugin))}"
                yield change.say(Level.CHECK if wider else Level.ROUTINE, text)
