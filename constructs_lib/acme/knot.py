"""Knot's configuration. The review compares a plan's with it, so this starts no Node."""

from collections.abc import Iterable, Iterator, Mapping

from constructs_lib.acme.programs import start

RUN_FOLDER = "/run/knot"  # in memory, as it holds the key


def config_lines(zones: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """The key may change the TXT records of the names that are listed for each zone, and nothing else."""
    yield from [
        "server:",
        f"  rundir: {RUN_FOLDER}",
        *(f"  {kind}-workers: 1" for kind in ("udp", "tcp", "background")),
    ]
    yield from ["log:", "  - target: stdout", "    any: info"]
    yield from ["database:", f"  storage: {RUN_FOLDER}", "  journal-db-max-size: 32M"]
    yield f"include: {RUN_FOLDER}/{start.OWN_CONFIG}"
    for origin, names in zones.items():
        yield from [
            "acl:",
            f'  - id: "{origin}"',
            f"    key: {start.KEY_NAME}",
            "    action: update",
            "    update-type: TXT",
            "    update-owner: name",
            "    update-owner-match: equal",
            *(f'    update-owner-name: "{name}"' for name in names),
            "zone:",
            f'  - domain: "{origin}"',
            f'    file: "{RUN_FOLDER}/{origin}zone"',
            f'    acl: "{origin}"',
            "    journal-max-usage: 4M",
        ]
