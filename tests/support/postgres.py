"""The PostgreSQL of Debian's package `postgresql`, as an image for the embedded cluster and as a server in it."""

import json
from pathlib import Path

from gatehouse.cluster import images
from gatehouse.cluster.state import State
from gatehouse.cluster.store import Store
from gatehouse.tools import Tools
from tests.support.live import eventually

FOLDER = max((path.parent.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)
_CLIENTS = ("psql", "pg_dump", "pg_restore")
_START = """
echo "$0" > /tmp/password; export PGDATA=/tmp/data PGHOST=/tmp
{bin}/initdb --no-sync -E UTF8 -U postgres --auth-local=trust --auth-host=scram-sha-256 --pwfile=/tmp/password
echo 'host all all all scram-sha-256' >> $PGDATA/pg_hba.conf
echo "create user headscale password '$0'
create database headscale owner headscale" | {bin}/postgres --single postgres
exec {bin}/postgres -h '*' -k /tmp -c fsync=off -c jit=off
"""


def start(live, namespace, image, password, folder):
    """Loads `image`, and runs it as the Service `db`. Its user `headscale` owns a database, and is no superuser."""
    (folder / "passwd").write_text(f"postgres:x:{images.NONROOT_USER}:{images.NONROOT_USER}::/tmp:/bin/sh\n")
    programs = [FOLDER / "bin" / name for name in ("postgres", "initdb", *_CLIENTS)]
    shared = [path for path in Path("/usr/share/postgresql", FOLDER.name).rglob("*") if "man" not in path.parts]
    modules = [FOLDER / "lib" / f"{name}.so" for name in ("plpgsql", "dict_snowball")]
    files = {
        **{str(path): path for path in (*programs, *modules, *shared) if path.is_file()},
        **{f"{images.PROGRAM_FOLDER}/{name}": FOLDER / "bin" / name for name in _CLIENTS},
        **images._libraries(*programs),
        "/etc/passwd": folder / "passwd",
    }
    local = images.LocalImage(image, Tools.find().node_system / "busybox", images.BUSYBOX, files=files)
    Store(State(live.embedded.directory), Tools.find()).add_local([local])
    container = {
        "name": "db",
        "image": image,
        "command": ["sh", "-ec", _START.format(bin=FOLDER / "bin"), password],
        "readinessProbe": {"tcpSocket": {"port": 5432}, "periodSeconds": 1},
    }
    spec = {"containers": [container], "securityContext": {"runAsUser": images.NONROOT_USER}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db", "labels": {"app": "db"}}, "spec": spec}
    eventually(lambda: live.get(namespace, "serviceaccount", "default"))
    live.kubectl("create", "-n", namespace, "-f-", input=json.dumps(pod))
    live.kubectl("expose", "-n", namespace, "pod/db", "--port=5432")
    live.kubectl("wait", "-n", namespace, "pod/db", "--for=condition=Ready", "--timeout=120s")


def query(live, namespace, sql, database="headscale", user="headscale"):
    return live.exec(namespace, "db", "psql", "-h", "/tmp", "-U", user, "-d", database, "-Atc", sql).strip()
