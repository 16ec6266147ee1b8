#!/usr/local/bin/python3 -B
"""A stand-in for the `headscale` program, for where that is not installed. It is no VPN.

It follows v0.29.2: hscontrol/app.go for the listeners and the API key check, grpcv1.go and db/ for the calls. It writes
every call and its answer beside its database, for the tests to hold against the OpenAPI document. Its socket speaks
HTTP where the real one speaks gRPC, an upgraded connection only echoes, and `join` stands for a client that logs in.
"""

import http.client
import json
import os
import re
import secrets
import signal
import socket
import socketserver
import sqlite3
import struct
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

CONFIG = json.loads(Path(os.environ["HEADSCALE_CONFIG"]).read_text())
DATABASE = Path(CONFIG["database"]["sqlite"]["path"])
LOCK = threading.Lock()
LOADED = {}
STATUS_OF_CODE = {2: 500, 3: 400, 5: 404, 13: 500}  # as grpc-gateway maps them


class Refusal(Exception):
    """A gRPC code and a message."""


def stamp(moment=None):
    return re.sub(r"(\.000000|000)?\+00:00", "Z", (moment or datetime.now(UTC)).isoformat(timespec="microseconds"))


def expiration(body):
    """A key with none gets Go's zero time, and so is dead at once."""
    return stamp(datetime.fromisoformat(body.get("expiration", "0001-01-01T00:00:00Z")).astimezone(UTC))


def is_live(key):
    return datetime.fromisoformat(key["expiration"]) > datetime.now(UTC)


def new_key(kind):
    return f"hskey-{kind}-{secrets.token_urlsafe(9)}-{secrets.token_urlsafe(48)}"


def masked(key):
    return key[:-64] + "***"


class Tables:
    def __init__(self):
        empty = {"users": [], "preAuthKeys": [], "apiKeys": [], "nodes": [], "last": {}}
        stored = self._execute("select document from everything")
        self.rows = json.loads(stored[0][0]) if stored else empty

    def save(self):
        self._execute("replace into everything values (1, ?)", json.dumps(self.rows))

    @staticmethod
    def _execute(*statement):
        """It is all one JSON document, in a SQLite file so that a backup can copy it."""
        with closing(sqlite3.connect(DATABASE, isolation_level=None)) as database:
            database.execute("pragma synchronous = off")
            database.execute("create table if not exists everything (id integer primary key, document)")
            return database.execute(statement[0], statement[1:]).fetchall()

    def add(self, table, **row):
        self.rows["last"][table] = self.rows["last"].get(table, 0) + 1
        self.rows[table].append({"id": str(self.rows["last"][table]), "createdAt": stamp(), **row})
        return self.rows[table][-1]

    def one(self, table, missing, **where):
        for row in self.rows[table]:
            if where.items() <= row.items():
                return row
        raise Refusal(*missing)

    def user(self, **where):
        return self.one("users", (2, "user not found"), **where)

    def call(self, method, path, query, body):
        rows = self.rows
        match method, path.split("/")[3:]:
            case "GET", ["user"]:
                return {"users": rows["users"]}
            case "POST", ["user"]:
                name = body.get("name", "")
                if any(user["name"] == name for user in rows["users"]):
                    raise Refusal(13, "creating user: constraint failed: UNIQUE constraint failed: users.name")
                blank = dict.fromkeys(("displayName", "providerId", "provider", "profilePicUrl"), "")
                return {"user": self.add("users", name=name, email=body.get("email", ""), **blank)}
            case "DELETE", ["user", id]:
                user = self.user(id=id)
                if any(node["user"] == user for node in rows["nodes"]):
                    raise Refusal(2, "user not empty: node(s) found")
                rows["preAuthKeys"] = [key for key in rows["preAuthKeys"] if key["user"] != user]
                rows["users"].remove(user)
            case "GET", ["preauthkey"]:
                return {"preAuthKeys": [{**key, "key": masked(key["key"])} for key in rows["preAuthKeys"]]}
            case "POST", ["preauthkey"]:
                tags = sorted(set(body.get("aclTags", ())))
                if any(not tag.startswith("tag:") or tag.lower() != tag or len(tag.split()) > 1 for tag in tags):
                    raise Refusal(3, "invalid tag")
                if "user" not in body and not tags:
                    raise Refusal(2, "auth-key must be either tagged or owned by user")
                flags = {"used": False, **{flag: body.get(flag, False) for flag in ("reusable", "ephemeral")}}
                user = self.user(id=body["user"]) if "user" in body else None
                key = {"key": new_key("auth"), "user": user, "expiration": expiration(body), "aclTags": tags}
                return {"preAuthKey": self.add("preAuthKeys", **key, **flags)}
            case "POST", ["preauthkey", "expire"]:
                for key in rows["preAuthKeys"]:  # an unknown id is no error
                    if key["id"] == body.get("id"):
                        key["expiration"] = stamp()
            case "DELETE", ["preauthkey"]:
                rows["preAuthKeys"] = [key for key in rows["preAuthKeys"] if key["id"] != query["id"]]
            case "GET", ["apikey"]:
                return {"apiKeys": [{**key, "prefix": masked(key["prefix"])} for key in rows["apiKeys"]]}
            case "POST", ["apikey"]:
                key = self.add("apiKeys", prefix=new_key("api"), expiration=expiration(body), lastSeen=None)
                return {"apiKey": key["prefix"]}
            case "POST", ["apikey", "expire"]:
                self.one("apiKeys", (2, "record not found"), id=body.get("id"))["expiration"] = stamp()
            case "GET", ["node"]:
                return {"nodes": rows["nodes"]}
            case "POST", ["debug", "node"]:
                return {"node": {"id": "0", "name": body["name"], "user": self.user(name=body["user"])}}
            case "POST", ["node", "register"]:
                return {"node": self.add("nodes", user=self.user(name=query["user"]), tags=[])}
            case "POST", ["node", id, "expire"]:
                (node := self.one("nodes", (2, "node not found"), id=id))["expiry"] = stamp()
                return {"node": node}
            case "POST", ["user", id, "rename", name]:
                for user in (self.user(id=id), *(row["user"] or {} for row in (*rows["nodes"], *rows["preAuthKeys"]))):
                    user |= {"name": name} if user.get("id") == id else {}
                return {"user": self.user(id=id)}
            case "DELETE", ["node", id]:
                rows["nodes"].remove(self.one("nodes", (5, "node not found"), id=id))
            case _:
                raise Refusal(5, "Not Found")
        return {}

    def join(self, value):
        key = self.one("preAuthKeys", (3, "auth-key not found"), key=value)
        if not is_live(key) or (key["used"] and not key["reusable"]):
            raise Refusal(3, "authkey expired or already used")
        key["used"] = not key["reusable"]
        self.add("nodes", user=key["user"], tags=key["aclTags"], preAuthKey={**key, "key": masked(value)})
        return {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body):
        content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def serve(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_debug = self.server.server_address == LOADED.get("debug")
        if url.path == "/health":
            self.answer(200, {"status": "pass"})
        elif url.path == "/debug/policy-manager" and is_debug:
            self.answer(200, LOADED["policy"])
        elif url.path == "/debug/config" and is_debug:
            records = json.loads(Path(CONFIG["dns"]["extra_records_path"]).read_text())
            self.answer(200, {"TailcfgDNSConfig": {"ExtraRecords": records}})
        elif url.path == "/ts2021":
            self.upgrade()
        else:
            with LOCK:
                self.answer(*self.call(url, json.loads(sent) if sent else None))

    do_GET = do_POST = do_DELETE = serve

    def call(self, url, body):
        tables, local = Tables(), self.server.address_family == socket.AF_UNIX
        bearers = {f"Bearer {key['prefix']}" for key in tables.rows["apiKeys"] if is_live(key)}
        if not local and not url.path.startswith("/api/"):
            return 404, "404 page not found"
        if not local and self.headers.get("Authorization") not in bearers:
            return 401, "Unauthorized"
        query, joins = dict(parse_qsl(url.query)), url.path == "/join"
        try:
            status, reply = 200, tables.join(body) if joins else tables.call(self.command, url.path, query, body or {})
            tables.save()
        except Refusal as refusal:
            code, message = refusal.args
            status, reply = STATUS_OF_CODE[code], {"code": code, "message": message, "details": []}
        if not joins:
            with DATABASE.with_name("calls.jsonl").open("a") as calls:
                print(json.dumps([self.command, url.path, query, body, status, reply]), file=calls)
        return status, reply

    def upgrade(self):
        if self.headers.get("Upgrade") != "tailscale-control-protocol" or "X-Tailscale-Handshake" not in self.headers:
            self.answer(400, "no upgrade")
            return
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\n")
        self.wfile.write(b"Upgrade: tailscale-control-protocol\r\n\r\n")
        while received := self.rfile.read1():
            self.wfile.write(received)
        self.close_connection = True

    def log_message(self, *_):
        pass


class Stun(socketserver.BaseRequestHandler):
    """Tells the sender of a binding request its address (RFC 8489)."""

    def handle(self):
        (request, sender), (host, port) = self.request, self.client_address
        address = struct.pack(">HHHHI", 0x20, 8, 1, port ^ 0x2112, int.from_bytes(socket.inet_aton(host)) ^ 0x2112A442)
        sender.sendto(struct.pack(">HH", 0x101, len(address)) + request[4:20] + address, self.client_address)


def listening(text):
    host, _, port = text.rpartition(":")
    return host, int(port)


def checked_policy(path):
    """Of all that the real server refuses, only a missing user in nodeAttrs."""
    policy, users = json.loads(Path(path).read_text()), {f"{user['name']}@" for user in Tables().rows["users"]}
    for target in (target for rule in policy.get("nodeAttrs", ()) for target in rule["target"]):
        if target.endswith("@") and target not in users:
            sys.exit(f"Error: rpc error: code = InvalidArgument desc = user with token {target!r}: user not found")
    return policy


def load_policy(*_):
    LOADED["policy"] = checked_policy(CONFIG["policy"]["path"]) if "path" in CONFIG["policy"] else {}


def serve():
    Path(CONFIG["noise"]["private_key_path"]).touch()
    load_policy()
    signal.signal(signal.SIGHUP, load_policy)
    Path(CONFIG["unix_socket"]).unlink(missing_ok=True)
    servers = [socketserver.ThreadingUnixStreamServer(CONFIG["unix_socket"], Handler)]
    if CONFIG["derp"]["server"]["enabled"]:
        servers.append(socketserver.UDPServer(listening(CONFIG["derp"]["server"]["stun_listen_addr"]), Stun))
    if CONFIG["metrics_listen_addr"]:
        LOADED["debug"] = listening(CONFIG["metrics_listen_addr"])
        servers.append(ThreadingHTTPServer(LOADED["debug"], Handler))
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    print("This is a test double, and not headscale.", flush=True)
    ThreadingHTTPServer(listening(CONFIG["listen_addr"]), Handler).serve_forever()


def over_the_socket(path, body):
    connection = http.client.HTTPConnection("socket")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(CONFIG["unix_socket"])
    connection.request("POST", path, json.dumps(body))
    response = connection.getresponse()
    reply = json.load(response)
    return reply if response.status == 200 else sys.exit(f"Error: {reply['message']}")


match sys.argv[1:]:
    case ["serve"]:
        serve()
    case ["apikeys", "create", "--expiration", length]:
        lifetime = timedelta(**{{"s": "seconds", "d": "days"}[length[-1]]: int(length[:-1])})
        print(over_the_socket("/api/v1/apikey", {"expiration": stamp(datetime.now(UTC) + lifetime)})["apiKey"])
    case ["policy", "check", "--file", path]:
        checked_policy(path)
    case ["join", key]:
        over_the_socket("/join", key)
    case _:
        sys.exit("Error: unknown command")
