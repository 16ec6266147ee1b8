import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constructs_lib import ConfigError, IngressController, PortAllocator, ServicePort, ServiceRef
from constructs_lib.ingress import lockfile
from constructs_lib.ingress.allocator import DEFAULT_RANGE, Ledger, ports_for
from tests.support.project import refused

# Version 1 as users have committed it. Every later release must read it.
STORED = """\
# The ports that Gatehouse picked. Commit this file. Synth rewrites it, and keeps no other comment.
version = 1

[ports]
"in/public -> apps/git:22" = 50022
"in/public -> apps/vpn:1194" = 50194
"""
PORTS = {"in/public -> apps/git:22": 50022, "in/public -> apps/vpn:1194": 50194}


@pytest.fixture(autouse=True)
def not_in_ci(monkeypatch):
    monkeypatch.delenv("CI", raising=False)


@pytest.fixture
def lock(project):
    return project.folder / "ports.lock"


def synth(project, *names, service_type="LoadBalancer", fixed=None, **allocator):
    """Exposes each name with no port, then one more on the port `fixed`. Returns the picked ports."""

    def build(stack):
        public = IngressController(
            stack, "public", namespace="in", service_type=service_type, port_allocator=PortAllocator(**allocator)
        )
        opened = {name: public.expose(ServiceRef(name, "apps", [22])) for name in names}
        if fixed:
            public.expose(ServiceRef("fixed", "apps", [22]), port=fixed)
        return opened

    stack = project.synth_stack(build)
    ports = {name: opened.port for name, opened in project.built.items()}
    served = stack["resource"]["kubernetes_service_v1"]["service_in_public"]["spec"]["port"]
    assert {entry["port"] for entry in served} == {80, 443, *ports.values(), *([fixed] if fixed else [])}
    return ports


def test_ports_are_recorded_sorted_and_follow_the_code(project, lock):
    ports = synth(project, "vpn", "git")
    assert all(49152 <= port <= 65534 for port in ports.values())
    entries = [f'"in/public -> apps/{name}:22" = {ports[name]}' for name in ("git", "vpn")]
    assert lock.read_text().splitlines() == [*STORED.splitlines()[:4], *entries]
    assert synth(project, "git") == {"git": ports["git"]}
    assert lock.read_text().splitlines()[4:] == entries[:1]


def test_a_stored_file_decides_and_is_left_alone(project, lock):
    lock.write_text(f"# ours\n{STORED}")

    def build(stack):
        public = IngressController(
            stack, "public", namespace="in", service_type="LoadBalancer", port_allocator=PortAllocator()
        )
        vpn = ServiceRef("vpn", "apps", [80, 1194, ServicePort(1194, "UDP")])
        return [public.expose(ServiceRef("git", "apps", [22])).port, public.expose(vpn, service_port=1194).port]

    project.synth_stack(build)
    assert project.built == [50022, 50194]
    assert lock.read_text() == f"# ours\n{STORED}"


def test_a_port_stays_when_its_service_gains_a_port_or_renumbers_it(project, lock):
    def picked(ports, *exposed):
        def build(stack):
            public = IngressController(stack, "public", namespace="in", port_allocator=PortAllocator())
            return [public.expose(ServiceRef("git", "apps", ports), service_port=each).port for each in exposed]

        project.synth_stack(build)
        return project.built

    (first,) = picked([22], None)
    assert picked([ServicePort(22, name="ssh"), 80], "ssh") == [first]
    second, same = picked([22, 80], 80, 22)
    assert second != same == first
    assert picked([2222, 80], 80, 2222) == [second, first]
    assert lockfile.read(lock) == {"in/public -> apps/git:80": second, "in/public -> apps/git:2222": first}


@given(st.lists(st.sets(st.sampled_from("abcdefgh")), max_size=6))
def test_adding_or_removing_a_service_never_moves_anothers_port(tmp_path_factory, history):
    allocator, before = PortAllocator(tmp_path_factory.mktemp("lock") / "ports.lock"), {}
    for names in history:
        ledger = Ledger(allocator)
        keys = sorted(f"in/public -> apps/{name}:22" for name in names)
        for key in keys:
            ledger.want(key, {key})
        now = {key: ledger.port(key, (1, 8), lambda port: True, final=True) for key in keys}
        ledger.save()
        assert len(set(now.values())) == len(now)
        assert all(now[key] == before[key] for key in now.keys() & before.keys())
        before = now


def test_two_branches_that_each_add_one_seldom_pick_the_same_port():
    def first(name):
        return next(ports_for(f"in/public -> apps/{name}:22", DEFAULT_RANGE))

    assert sum(first(f"left-{n}") == first(f"right-{n}") for n in range(5000)) <= 2


def test_a_port_that_the_code_names_is_never_picked_even_if_it_is_named_later(project):
    assert synth(project, "git", fixed=50001, port_range=(50000, 50001)) == {"git": 50000}
    assert synth(project, "vpn", fixed=50000, port_range=(50000, 50001)) == {"vpn": 50001}


def test_a_node_port_controller_picks_ports_that_its_cluster_allows(project):
    port = synth(project, "git", service_type="NodePort")["git"]
    assert 30000 <= port <= 32767
    assert project.built["git"].node_port == port


def test_two_controllers_share_one_file(project, lock):
    def build(stack):
        for name in ("public", "private"):
            allocator = PortAllocator(lock if name == "public" else "ports.lock", port_range=(31000, 31001))
            IngressController(stack, name, namespace="in", port_allocator=allocator).expose(ServiceRef("a", "b", [22]))

    project.synth_stack(build)
    assert sorted(lockfile.read(lock).values()) == [31000, 31001]


def test_in_ci_a_stale_file_is_an_error_and_is_not_written(project, lock, monkeypatch):
    ports, text = synth(project, "git"), lock.read_text()
    monkeypatch.setenv("CI", "true")
    assert synth(project, "git") == ports
    with refused('ports.lock is stale: it lacks "in/public -> apps/vpn:22", and still has "in/public -> apps/git:22"'):
        synth(project, "vpn")
    assert lock.read_text() == text
    synth(project, "vpn", frozen=False)
    assert lock.read_text() != text


def test_a_narrowed_range_moves_nothing_by_itself(project, lock):
    lock.write_text(STORED)
    with refused("gives it port 50022, outside the range 60000 to 60010; pass port=50022 to keep that"):
        synth(project, "git", port_range=(60000, 60010))
    assert lock.read_text() == STORED


def test_a_refused_file_stops_the_synth_and_is_kept(project, lock):
    lock.write_text(f"{STORED}<<<<<<< HEAD\n")
    with refused("ports.lock:7: this is a merge-conflict marker"):
        synth(project, "git")
    assert lock.read_text().endswith("HEAD\n")


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + STORED, STORED.replace("\n", "\r\n"), STORED.replace("\n", "\r"), STORED.rstrip(), f"\n{STORED}\n\n"],
    ids=["BOM", "CRLF", "CR", "no final newline", "blank lines"],
)
def test_a_file_as_people_save_it_reads_the_same(lock, text):
    lock.write_bytes(text.encode())
    assert lockfile.read(lock) == PORTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            STORED + '"in/public -> apps/new:22" = 50022',
            '"in/public -> apps/git:22" and "in/public -> apps/new:22" both have',
        ),
        (STORED + '"in/public -> apps/git:22" = 50023', "a service is there twice (at"),
        (STORED + '"in/public -> apps/new:22" = "50023"', "has the port '50023'"),
        (STORED + '"git" = 50023', 'is not like "ingress/public -> git/ssh:22"'),
        (STORED.replace("version = 1", "version = 2"), "upgrade Gatehouse"),
        (STORED + "[other]", "and nothing else"),
        (STORED[:-20], "is not valid TOML"),
        ("", "restore it from git"),
        ("a = " + "[" * 100_000, "has over 1,000 characters"),
        ("a = " + "[\n" * 100_000, "is not valid TOML"),
        ("#" * (lockfile.MAX_BYTES + 1), "larger than 4 MiB"),
        (STORED.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(lock, content, message):
    lock.write_bytes(content if isinstance(content, bytes) else content.encode())
    with refused("ports.lock", message):
        lockfile.read(lock)


@pytest.mark.parametrize("crash", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_crash_while_writing_leaves_the_old_file_and_no_other(lock, monkeypatch, crash):
    def fail(descriptor):
        raise crash

    lock.write_text(STORED)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((KeyboardInterrupt, ConfigError)):
        lockfile.write(lock, {"in/public -> apps/new:22": 1})
    assert {path.name: path.read_text() for path in lock.parent.iterdir()} == {"ports.lock": STORED}
