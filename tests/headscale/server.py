"""The headscale that the tests use: the real program if GATEHOUSE_PROGRAMS has it, and else the double."""

import json
import re
import socket
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import httpx
from jsonschema import Draft4Validator

from gatehouse.cluster import images
from gatehouse.cluster.state import State
from gatehouse.cluster.store import Store
from gatehouse.tools import Tools
from tests.support.live import eventually
from tests.support.programs import program
from tests.support.project import run

REAL = program("headscale")
DOUBLE = Path(__file__).with_name("double.py")
IMAGE = "gatehouse.invalid/headscale-for-tests:local"
KEY = re.compile(r"hskey-(auth|api)-[-\w]{20}")


def load_image(live):
    """Puts the server into the cluster as IMAGE."""
    if REAL:
        image = images.program_image(IMAGE, REAL)
    else:
        python = images.python_image(Tools.find())
        files = {**python.files, "/bin/headscale": DOUBLE}
        image = replace(python, tag=IMAGE, entrypoint=("headscale",), command=(), files=files)
    Store(State(live.embedded.directory), Tools.find()).add_local([image])


def _strict(schema):
    """With no unknown field. grpc-gateway writes null for a message or a time that is not set."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: _strict(value) for key, value in schema.items()}
    if "$ref" in schema or schema.get("format") == "date-time":
        return {"anyOf": [schema, {"type": "null"}]}
    if schema.get("format") == "uint64":
        return {**schema, "pattern": "^[0-9]+$"}
    return {"additionalProperties": False, **schema} if schema.get("type") == "object" else schema


def _pattern(path):
    return re.sub(r"\{\w+\}", lambda name: "[^/]+" if name[0] == "{newName}" else "[0-9]+", path)


def check_calls(public_headscale, lines):
    """Holds each call that the double recorded, and its answer, against the published OpenAPI document."""
    document = json.loads((public_headscale / "openapi-v0.29.2.json").read_text())
    definitions = _strict(document["definitions"])
    assert lines
    for method, path, query, body, status, reply in map(json.loads, set(lines)):
        matching = (p for p in document["paths"] if re.fullmatch(_pattern(p), path))
        operation = document["paths"][next(matching)][method.lower()]
        parameters = {parameter["name"]: parameter for parameter in operation.get("parameters", ())}
        assert query.keys() <= parameters.keys()
        assert (body is not None) == ("body" in parameters), path
        answer = operation["responses"]["200" if status == 200 else "default"]
        for described, value in ((parameters.get("body", {"schema": {}}), body), (answer, reply)):
            Draft4Validator({**described["schema"], "definitions": definitions}).validate(value)


class Api:
    """An administrator's view of a server. `command` runs the program beside it."""

    def __init__(self, url, command):
        self.url, self.command = url, command
        self.key = command("apikeys", "create", "--expiration", "9000d").stdout.strip()
        self._client = httpx.Client(
            base_url=f"{url}/api/v1", headers={"Authorization": f"Bearer {self.key}"}, trust_env=False
        )

    def post(self, path, params=None, **body):
        return self._client.post(path, params=params, json=body or None).raise_for_status().json()

    def _every(self, path):
        (items,) = self._client.get(path).raise_for_status().json().values()
        return items

    def users(self):
        return [user["name"] for user in self._every("user")]

    def keys(self):
        return len(self._every("preauthkey"))

    def nodes(self):
        return [node["user"]["name"] for node in self._every("node")]

    def live(self, kind="preauthkey"):
        """The keys that have not expired, by the start of each. The administrator's own is left out."""
        keys = (key for key in self._every(kind) if datetime.fromisoformat(key["expiration"]) > datetime.now(UTC))
        return {start: key for key in keys if (start := key.get("key", key.get("prefix"))[:-3]) != self.key[:-64]}

    def holds_only(self, *values, kind="preauthkey"):
        return self.live(kind).keys() == {value[:-64] for value in values}

    def accepts(self, value):
        """The real server takes a key only from a Tailscale client, so there its list decides."""
        return value[:-64] in self.live() if REAL else self.command("join", value, expect=None).returncode == 0

    def add_key(self, user, **settings):
        id = next(each["id"] for each in self._every("user") if each["name"] == user)
        return self.post("preauthkey", user=id, expiration="2100-01-01T00:00:00Z", **settings)["preAuthKey"]["key"]

    def add_node(self, user):
        key = f"hskey-authreq-{len(self.nodes()):024}"
        self.post("debug/node", user=user, key=key, name=f"node-{len(self.nodes())}")
        return self.post("node/register", params={"user": user, "key": key})["node"]

    def logged_in(self):
        """The user of each machine that has not expired."""
        ends = [(node["user"]["name"], node.get("expiry") or "0001") for node in self._every("node")]
        return sorted(user for user, end in ends if end < "0002" or datetime.fromisoformat(end) > datetime.now(UTC))


class LocalServer:
    """On loopback, with the `config` that a Headscale construct wrote."""

    def __init__(self, folder, config, policy="{}"):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        config = json.loads(re.sub("/var/(lib|run)/headscale", str(folder), config))
        config["policy"]["path"] = str(folder / "policy.json")
        (folder / "policy.json").write_text(policy)
        config["derp"]["server"]["stun_listen_addr"] = "127.0.0.1:0"
        (folder / "config.json").write_text(json.dumps({**config, "listen_addr": address, "metrics_listen_addr": ""}))
        (folder / "records.json").write_text("[]")  # in a pod, the reloader writes this and the policy
        self._program = [REAL] if REAL else [sys.executable, "-IS", DOUBLE]
        self._env = {"HEADSCALE_CONFIG": str(folder / "config.json")}
        self.url = f"http://{address}"
        self.start()

    def start(self):
        self._process = subprocess.Popen([*self._program, "serve"], env=self._env)
        with httpx.Client(verify=False, trust_env=False) as client:
            eventually(lambda: client.get(f"{self.url}/health").is_success)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def command(self, *arguments, **options):
        return run(*self._program, *arguments, env=self._env, **options)
