"""Runs beside a CoreDNS that has secondaries, with only the standard library. Usage: companion.py COREFILE PORT

It opens PORT once every such zone answers, which a signed one does only some time after CoreDNS is ready. It then sends
NOTIFY, several times: CoreDNS sends its own before its pod is in the Service, so a secondary that asks at once still
gets the old serial from an old pod. For each zone that relay.py serves, it keeps a copy without the signatures.
"""

import os
import re
import signal
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

PAUSES = (2, 3, 5, 10, 20, 40, 80, 160, 320)  # in seconds; a rollout may take minutes
_SOA, _IN = 6, 1
_SIGNING = re.compile(rb"[^\t]*\t\d+\tIN\t(DNSKEY|NSEC|RRSIG)\t")
_NOTIFY, _AUTHORITATIVE = 4 << 11, 1 << 10


def send(zone: str, flags: int, host: str, port: int, *, wait: bool) -> bool:
    """Whether an answer came, with a record in it."""
    name = b"".join(bytes([len(label)]) + label.encode() for label in zone.split(".") if label) + b"\0"
    message = os.urandom(2) + struct.pack(">5H", flags, 1, 0, 0, 0) + name + struct.pack(">2H", _SOA, _IN)
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as connection:
            connection.settimeout(1)
            connection.sendto(message, (host, port))
            return wait and connection.recv(4096)[6:8] != b"\0\0"
    except OSError:
        return False


def notify(targets: list[tuple[str, str]]) -> None:
    for pause in PAUSES:
        time.sleep(pause)
        for zone, secondary in targets:
            host, _, port = secondary.rpartition(":")
            send(zone, _NOTIFY | _AUTHORITATIVE, host.strip("[]"), int(port), wait=False)


def strip(copied: dict[Path, int]) -> None:
    """Copies each signed zone that has changed, without its signatures and keys. `copied` has the files' times."""
    for signed, last in copied.items():
        if signed.exists() and (changed := signed.stat().st_mtime_ns) != last:
            partial = Path(f"{signed}.partial")
            with signed.open("rb") as lines, partial.open("wb") as copy:
                copy.writelines(line for line in lines if not _SIGNING.match(line))
            partial.replace(f"{signed}.stripped")
            copied[signed] = changed


def main(corefile: str, ready_port: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    targets: list[tuple[str, str]] = []
    files = (Path(corefile), Path(corefile).with_name("own.conf"))  # with the official chart, that has some blocks
    text = "\n".join(file.read_text(encoding="utf-8") for file in files if file.exists())
    copied = {Path(path): 0 for path in re.findall(r"(?m)^\s*file (\S+signed)\.stripped \{$", text)}
    _, *parts = re.split(r"(?m)^\s*(\S+):(\d+) \{$", text)
    for zone, port, block in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if (secondaries := re.search(r"(?m)^\s*to (.*)", block)) and re.search(r"(?m)^\s*nsid [0-9a-f]{12}$", block):
            while not send(zone, 0, "127.0.0.1", int(port), wait=True):
                strip(copied)
                time.sleep(0.2)
            targets += [(zone, secondary) for secondary in secondaries[1].split() if re.search(r":\d+$", secondary)]
    threading.Thread(target=notify, args=(targets,), daemon=True).start()
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    with socket.create_server(("", ready_port), family=family, dualstack_ipv6=both) as server:
        server.settimeout(1)
        while True:
            strip(copied)
            with suppress(TimeoutError):
                server.accept()[0].close()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
