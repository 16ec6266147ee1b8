"""Isolates the supervisor in its own mounts, cgroups and network, with no route out."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from gatehouse.cluster import cgroups, linux
from gatehouse.cluster.constants import NODE_IP, NODE_NAME, NODE_STATE, SERVICE_NETWORK
from gatehouse.cluster.state import State
from gatehouse.tools import Tools

# The node's programs write to fixed paths under these. Being in memory, they also start clean after a crash.
PRIVATE_FOLDERS = ("/run", "/var/lib", "/var/log")

# The kubelet sets these unless they already hold its values (setupKernelTunables), and no namespace covers them.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}

# While a Go program works, its monitor thread wakes every 20 microseconds, unless its timers may be this late.
TIMER_SLACK_NANOSECONDS = 2_000_000


def enter(state: State, hierarchies: Sequence[cgroups.Hierarchy]) -> None:
    """Call as PID 1 of a new PID namespace. No namespace has a name, so all of them end with this process."""
    linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWNET | linux.CLONE_NEWUTS | linux.CLONE_NEWIPC)
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    cgroups.join(hierarchies)
    linux.unshare(linux.CLONE_NEWCGROUP)
    socket.sethostname(NODE_NAME)
    linux.mount("proc", "/proc", "proc")
    linux.set_timer_slack(TIMER_SLACK_NANOSECONDS)
    _mount_sys(hierarchies)
    needed = [state.folder, Tools.find().root, Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1]]
    for folder in PRIVATE_FOLDERS:
        _cover(Path(folder), keep=needed)
    Path(NODE_STATE).mkdir(exist_ok=True)
    linux.mount(state.folder, NODE_STATE, flags=linux.MS_BIND)
    _mask_sysctls()
    # Volumes need shared mounts. After MS_PRIVATE above, they are shared with pods only, never with the host.
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_SHARED)
    _make_network()


def _mount_sys(hierarchies: Sequence[cgroups.Hierarchy]) -> None:
    linux.detach("/sys")
    linux.mount("sysfs", "/sys", "sysfs")
    if not hierarchies[0].controllers:
        linux.mount("cgroup2", cgroups.ROOT, "cgroup2")
        cgroups.delegate()
        return
    linux.mount("tmpfs", cgroups.ROOT, "tmpfs", options="mode=755")
    for hierarchy in hierarchies:
        hierarchy.mount_point.mkdir()
        linux.mount("cgroup", hierarchy.mount_point, "cgroup", options=hierarchy.controllers)
        if "," in hierarchy.controllers:
            for controller in hierarchy.controllers.split(","):
                (cgroups.ROOT / controller).symlink_to(hierarchy.mount_point)


def _cover(folder: Path, keep: Sequence[Path]) -> None:
    """Hide `folder` under an empty one, but for the paths in `keep`: a checkout may be in /var/lib/jenkins."""
    kept = {path: os.open(path, os.O_RDONLY) for path in keep if path.is_relative_to(folder)}
    linux.mount("tmpfs", folder, "tmpfs", options="mode=755")
    for path, descriptor in kept.items():
        path.mkdir(parents=True, exist_ok=True)
        linux.mount(f"/proc/self/fd/{descriptor}", path, flags=linux.MS_BIND | linux.MS_REC)
        os.close(descriptor)


def _mask_sysctls() -> None:
    for name, value in KUBELET_SYSCTLS.items():
        real, stand_in = Path("/proc/sys", name), Path("/run/sysctl", name)
        if real.exists():
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            stand_in.write_text(f"{value}\n")
            linux.mount(stand_in, real, flags=linux.MS_BIND)


def _make_network() -> None:
    for command in (
        "link set lo up",
        "link add node0 type bridge",  # it has no ports, and only holds the node's address
        f"address add {NODE_IP}/32 dev node0",
        "link set node0 up",
        # A packet needs some route before kube-proxy's rules can redirect it to a pod.
        f"route add {SERVICE_NETWORK} dev node0 src {NODE_IP}",
    ):
        subprocess.run(["busybox", "ip", *command.split()], check=True, stdout=sys.stderr)
    # Both belong to this network namespace, which starts with a copy of the host's values.
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("32768 60999")  # clear of the node ports
