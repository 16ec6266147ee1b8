"""The headscale process in the container beside this one. The two share their process ids and their user."""

import http.client
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 30
_REFUSAL = "code = InvalidArgument desc = "  # CheckPolicy in hscontrol/grpcv1.go


class Process:
    """Raises OSError unless the server has started."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._debug_address = config.get("metrics_listen_addr", "")
        # It opens this port last, just before it handles SIGHUP. Until then that signal would end it.
        socket.create_connection(("127.0.0.1", int(config["listen_addr"].rpartition(":")[2])), 5).close()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(config["unix_socket"])
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        self.id: int = struct.unpack("3i", credentials)[0]
        if not self.id:
            raise OSError("the server's process cannot be seen from this container")

    def refusal(self, policy: Path) -> str | None:
        """Why it would refuse a policy, given its users. A reload does not say, and may leave half of one loaded."""
        command = [self._program(), "policy", "check", "--file", str(policy)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS)
        _, refused, reason = (done.stderr + done.stdout).partition(_REFUSAL)
        if done.returncode and not refused:
            raise OSError(f"`headscale policy check` failed: {done.stderr[-500:]}")
        return reason if done.returncode else None

    def reload_policy(self) -> None:
        os.kill(self.id, signal.SIGHUP)

    @property
    def shows_its_state(self) -> bool:
        return bool(self._debug_address)

    def policy(self) -> str:
        """A description of the policy in its memory. `headscale policy get` only reads the file again."""
        return self._debug_page("policy-manager")

    def records(self) -> list[dict[str, str]]:
        listed = json.loads(self._debug_page("config"))["TailcfgDNSConfig"].get("ExtraRecords") or ()
        return [{field.lower(): value for field, value in record.items()} for record in listed]

    def _debug_page(self, name: str) -> str:
        with closing(http.client.HTTPConnection(self._debug_address, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("GET", f"/debug/{name}")
            response = connection.getresponse()
            if response.status != 200:
                raise OSError(f"the server's page /debug/{name} answers {response.status}")
            return response.read().decode(errors="replace")

    def _program(self) -> str:
        """The `headscale` command of the server's image. Its socket speaks gRPC, which the standard library cannot."""
        process = Path(f"/proc/{self.id}")
        variables = (process / "environ").read_text(errors="replace").split("\0")
        folders = next((each[5:] for each in variables if each.startswith("PATH=")), "/bin").split(":")
        found = shutil.which("headscale", path=":".join(f"{process}/root/{folder}" for folder in folders))
        return found or str(process / "exe")
