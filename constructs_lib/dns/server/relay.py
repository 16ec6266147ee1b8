"""Serves a signed zone that has both secondaries and a wildcard.

From a zone that is signed whole, CoreDNS gives too short a proof for a wildcard CNAME, and for a type that a wildcard
lacks. So the zone's server block keeps only the transfers, and relays each query to an inner block on loopback, which
signs each answer. That serves the companion's copy of the signed zone, which has its serial and none of its signatures.
"""

import re
from collections.abc import Collection

from constructs_lib.contract import EMPTY_ZONE, RELAY_PORT
from constructs_lib.dns.corefile.rules import is_under
from constructs_lib.dns.server import config
from constructs_lib.dns.server.answers import Answers
from constructs_lib.dns.server.config import Plugin, Servers

MAX_LOOKUPS = 200  # at a time, of CNAME targets outside the zone; this is what ends a loop of them
_LOOPBACK = Plugin("bind 127.0.0.1")


def split(
    answers: Answers, servers: Servers, origins: Collection[str], others: Collection[str], port: int
) -> tuple[Servers, list[str]]:
    """Returns the server blocks with the zones of `origins` relayed, and the lines of the inner blocks.

    `others` has the zone of each of the user's own blocks on `port`.
    """
    if not origins:
        return servers, []
    outer = {zone: _outer(answers, zone, plugins) if zone in origins else plugins for zone, plugins in servers.items()}
    # CoreDNS looks a CNAME's target up on the port where it got the query, so those lookups must be sent back.
    back = Plugin(f"forward . 127.0.0.1:{port}", [f"max_concurrent {MAX_LOOKUPS}", "max_fails 0"])
    children = (zone for zone in (*servers, *others) if any(is_under(zone, origin) for origin in origins))
    inner = {zone: [_LOOPBACK, back] for zone in sorted({".", *children})}
    inner |= {origin: _inner(answers, origin, servers[origin]) for origin in sorted(origins)}
    return outer, config.corefile_lines(inner, RELAY_PORT)


def _outer(answers: Answers, origin: str, plugins: list[Plugin]) -> list[Plugin]:
    # `auto` offers its zones for transfer, but answers queries only for the zone that it is given.
    pattern = rf"^db\.({re.escape(origin)})signed$"
    relaying = [
        Plugin(f"auto {EMPTY_ZONE}", [f"directory {config.SIGNED_FOLDER} {pattern} {{1}}", "reload 1s"]),
        Plugin(f"forward . 127.0.0.1:{RELAY_PORT}", ["max_fails 0"]),
        # `auto` would notify the secondaries at every reload, so only the inner block lists them.
        answers.transfer_acl(),
        Plugin("transfer", ["to *"]),
    ]
    return relaying + [each for each in plugins if not _is_ours(each, "acl", "file", "nsid", "transfer")]


def _inner(answers: Answers, origin: str, plugins: list[Plugin]) -> list[Plugin]:
    return [
        _LOOPBACK,
        Plugin("errors"),
        *(each for each in plugins if _is_ours(each, "nsid")),
        Plugin(f"file {config.signed_file(origin)}.stripped", ["reload 1s"]),
        Plugin("dnssec", answers.key_lines(origin)),
        Plugin("transfer", [f"to {' '.join(answers.secondaries)}"]),
    ]


def _is_ours(plugin: Plugin, *names: str) -> bool:
    return plugin.name in names and plugin.place == Plugin.place
