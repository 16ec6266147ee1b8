"""The program that takes and restores copies, on folders of its own."""

import gzip
import io
import json
import shutil
import sqlite3
import sys
import tarfile
import threading
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from constructs_lib.headscale.backup.copier import __main__ as steps
from constructs_lib.headscale.backup.copier import archive, names
from constructs_lib.headscale.backup.copier.data import Data
from constructs_lib.headscale.backup.copier.files import Refusal
from constructs_lib.headscale.backup.copier.names import Reason
from tests.support.project import run

OLD, NEW = "headscale:0.29.2", "headscale:0.29.3"
SCHEMA = """
pragma journal_mode = wal; pragma wal_autocheckpoint = 0; pragma synchronous = off;
create table users (id integer primary key, deleted_at); create table nodes (id integer primary key, deleted_at);
create table database_versions (id, version); insert into database_versions values (1, 'v0.29.2');
"""
JOIN = "begin; insert into users default values; insert into nodes default values; commit;"


@pytest.fixture
def data(tmp_path):
    """A server that was killed with one machine, which is only in its write-ahead log."""
    for name in ("work", "running"):
        (tmp_path / name).mkdir()
    with closing(sqlite3.connect(tmp_path / "running/db.sqlite")) as database:
        database.executescript(SCHEMA + JOIN)
        shutil.copytree(tmp_path / "running", tmp_path / "data")
    (tmp_path / "data" / names.NOISE_KEY).write_text("first key")
    return Data(folder=tmp_path / "data", work=tmp_path / "work", database=names.SQLITE, image=OLD)


def _change(data):
    """Adds a machine that is only in the log, and gives the server another key."""
    with closing(sqlite3.connect(data.folder / "db.sqlite")) as database:
        database.executescript(JOIN)
        left = {path: path.read_bytes() for path in data.folder.glob("db.sqlite*")}
    for path, content in left.items():
        path.write_bytes(content)
    (data.folder / names.NOISE_KEY).write_text("second key")


def _state(data):
    with closing(sqlite3.connect(data.folder / "db.sqlite")) as database:
        return database.execute(names.FACTS["machines"]).fetchone()[0], (data.folder / names.NOISE_KEY).read_text()


def _receive(data):
    return data.take().rename(data.work / steps.RECEIVED)


def _free(monkeypatch, size):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=size))


def test_a_copy_has_what_is_only_in_the_log_and_only_its_owner_can_read_it(data):
    assert archive.check(path := data.take()).summary.endswith("UTC, headscale 0.29.2 on SQLite, 1 user, 1 machine")
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_copy_under_writes_has_whole_transactions(data):
    done = threading.Event()

    def write():
        with closing(sqlite3.connect(data.folder / "db.sqlite")) as database:
            database.execute("pragma synchronous = off")
            while not done.wait(0.0005):
                database.executescript(JOIN)

    (writer := threading.Thread(target=write)).start()
    try:
        copies = [archive.check(data.take()) for _ in range(10)]
    finally:
        done.set()
        writer.join()
    assert all(each.users == each.machines for each in copies)
    assert copies[0].users != copies[-1].users


def test_no_cut_or_changed_byte_of_an_archive_goes_unnoticed(data):
    whole, path = data.take().read_bytes(), data.work / "damaged"
    header = 10  # gzip's time and system, which say nothing of the content
    cut = [whole[:end] for end in (0, 5, len(whole) // 2, len(whole) - 1)]
    changed = [whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :] for at in range(header + 60, len(whole), 13)]
    for content in (*cut, *changed, b"text", gzip.compress(b"text")):
        path.write_bytes(content)
        with pytest.raises(Refusal, match="damaged is damaged, or is not from `gatehouse backup`"):
            archive.check(path)


@pytest.mark.parametrize(
    ("manifest", "files", "message"),
    [
        ({"format": 2}, {}, "has the format 2, and this Gatehouse reads 1"),
        ({"taken_at": 7}, {}, "its manifest cannot be read"),
        ({"sha256": {"db.sqlite": "", "../outside": ""}}, {}, "its manifest cannot be read"),
        ({}, {"../outside": b""}, "a file that its manifest does not list"),
        ({}, {names.NOISE_KEY: b"another"}, "noise_private.key does not match its checksum"),
        ({}, {"db.sqlite": None}, "it lacks db.sqlite"),
    ],
)
def test_an_archive_that_was_packed_again_is_refused(data, manifest, files, message):
    with tarfile.open(path := data.take()) as tar:
        found = {member.name: tar.extractfile(member).read() for member in tar}
    found[archive.MANIFEST] = json.dumps(json.loads(found[archive.MANIFEST]) | manifest).encode()
    with tarfile.open(path, "w:gz") as tar:
        for name, content in (each for each in (found | files).items() if each[1] is not None):
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    with pytest.raises(Refusal, match=message):
        data.stage(path)
    assert not data.restoring.exists()
    assert not list(data.folder.parent.rglob("outside"))


@pytest.mark.parametrize(
    ("database", "image", "message"),
    [
        (names.POSTGRES, OLD, "of a SQLite database, and the server uses PostgreSQL"),
        (names.SQLITE, "host:5000/headscale:v0.29.1-debug", "of headscale 0.29.2, and the server runs 0.29.1; deploy"),
        (names.SQLITE, "headscale:0.31.0", "cannot skip a minor version"),
    ],
)
def test_a_copy_that_the_server_could_not_start_on_is_refused(data, database, image, message):
    with pytest.raises(Refusal, match=message):
        replace(data, database=database, image=image).stage(data.take())


def test_a_restore_keeps_what_it_replaces_and_drops_the_old_log(data):
    _receive(data)
    _change(data)
    steps.stage(data)
    steps.finish(data)
    assert _state(data) == (1, "first key")
    (kept,) = data.shelf.copies(Reason.BEFORE_RESTORE)
    data.stage(kept)
    data.finish()
    assert _state(data) == (2, "second key")


def test_a_restore_that_is_cut_off_at_any_step_leaves_the_old_data_or_the_new(data, monkeypatch):
    steps.start(data)
    _receive(data)
    _change(data)
    rename, states = Path.replace, []
    for last in range(9):
        trial = replace(data, folder=shutil.copytree(data.folder, data.folder.with_name(f"trial{last}")))
        allowed = [None] * last  # each step ends with a rename
        with monkeypatch.context() as patch, suppress(IndexError):
            patch.setattr(Path, "replace", lambda *paths, allowed=allowed: (allowed.pop(), rename(*paths)))
            trial.stage(data.work / steps.RECEIVED)
            trial.finish()
        steps.start(trial)
        states.append(_state(trial))
    assert list(dict.fromkeys(states)) == [(2, "second key"), (1, "first key")]


def test_a_damaged_database_can_be_restored_over_and_its_files_are_kept(data):
    _receive(data)
    (data.folder / "db.sqlite").write_bytes(b"not a database" * 100)
    (data.folder / "db.sqlite-wal").unlink(missing_ok=True)
    steps.stage(data)
    steps.finish(data)
    assert _state(data) == (1, "first key")
    assert next(data.shelf.folder.glob("damaged-*/db.sqlite")).read_bytes().startswith(b"not a database")


def test_a_copy_is_taken_when_the_image_changes_and_only_then(data, tmp_path):
    (tmp_path / "empty").mkdir()
    steps.start(empty := replace(data, folder=tmp_path / "empty"))
    assert empty.shelf.copies(Reason.BEFORE_UPGRADE) == []
    counts = []
    for image in (OLD, OLD, NEW, NEW):
        steps.start(replace(data, image=image))
        counts.append(len(data.shelf.copies(Reason.BEFORE_UPGRADE)))
    assert counts == [1, 1, 2, 2]


def test_a_full_disk_stops_an_upgrade_but_neither_a_restart_nor_the_way_back(data, monkeypatch):
    steps.start(data)
    _free(monkeypatch, 1 << 20)
    with pytest.raises(Refusal, match=r"0\.29\.3 is not started without a copy of the data, .* has 1 MiB free"):
        steps.start(replace(data, image=NEW))
    steps.start(data)
    steps.start(replace(data, image="headscale:0.29.1"))
    assert len(list(data.shelf.folder.iterdir())) == 2  # the first copy, and the name of the image


def test_old_copies_are_pruned_but_not_the_last_one_from_before_the_key_was_lost(data):
    data.shelf.folder.mkdir()
    for day in range(1, 7):
        if day == 3:
            _change(data)
        data.take().rename(data.shelf.folder / f"scheduled-2020010{day}-000000.tar.gz")
    newest = data.shelf.add(data.take(), Reason.SCHEDULED, keep=2)
    kept = [path.name.removesuffix(".tar.gz") for path in data.shelf.copies(Reason.SCHEDULED)]
    assert kept == ["scheduled-20200102-000000", "scheduled-20200106-000000", newest]


def test_the_program_needs_only_the_standard_library_and_refuses_in_one_line(data, tmp_path):
    shutil.copytree(Path(names.__file__).parent, tmp_path / names.PACKAGE)
    env = {"DATA": str(data.folder), "WORK": str(data.work), "DATABASE": names.SQLITE, "SERVER_IMAGE": OLD}
    done = run(sys.executable, "-S", "-m", names.PACKAGE, "send", "../db", cwd=tmp_path, env=env, expect=1)
    assert done.output == "the server has no copy named '../db'; `gatehouse backup --list` shows those that it has\n"
