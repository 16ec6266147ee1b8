"""The server's database and keys: takes a copy of them, and puts one in their place."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import archive, names
from .files import Refusal, move, sync, written
from .shelf import Shelf, require_room

_SQLITE_FILE = names.DATABASE_FILES[names.SQLITE]
_JOURNALS = [f"{_SQLITE_FILE}-{ending}" for ending in ("wal", "shm", "journal")]
_BUSY_SECONDS = 60


class NoDatabase(Refusal):
    pass


class DamagedDatabase(Refusal):
    pass


@dataclass(frozen=True, kw_only=True)
class Data:
    folder: Path
    work: Path
    database: str
    image: str

    @property
    def shelf(self) -> Shelf:
        return Shelf(self.folder / names.OWN_FOLDER)

    @property
    def restoring(self) -> Path:
        return self.folder / names.RESTORING

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a copy and a restore apart. The server takes no part in this."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            with suppress(OSError):  # NFS cannot lock a folder
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def take(self) -> Path:
        """Writes an archive into the work folder. For PostgreSQL, the other container has left its dump there."""
        if self.restoring.exists():
            raise Refusal("a restore was interrupted; run `gatehouse restore` again")
        database = self.work / names.DATABASE_FILES[self.database]
        facts = self._snapshot(database) if self.database == names.SQLITE else self._dumped()
        facts["version"] = archive.dotted(archive.version_in(facts["version"]))
        keys = {name: self.folder / name for name in names.KEYS if (self.folder / name).exists()}
        archive.write(path := self.work / "taken.tar.gz", self.database, facts, {database.name: database, **keys})
        return path

    def _snapshot(self, target: Path) -> dict[str, str]:
        """SQLite's online backup reads one committed state, with what is still in the write-ahead log."""
        if not (source := self.folder / _SQLITE_FILE).exists():
            raise NoDatabase("the server has no database yet")
        target.unlink(missing_ok=True)
        facts = dict.fromkeys(names.FACTS, "")
        try:
            with closing(sqlite3.connect(target)) as copy:
                with closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", _BUSY_SECONDS, uri=True)) as live:
                    live.backup(copy)
                if copy.execute("pragma quick_check").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError("it fails SQLite's own check")
                for fact, query in names.FACTS.items():
                    with suppress(sqlite3.OperationalError):  # a failed migration may have left no such table
                        facts[fact] = "".join(str(value) for (value,) in copy.execute(query))
        except sqlite3.OperationalError as error:
            raise Refusal(f"cannot read the database: {error}") from None
        except sqlite3.DatabaseError as error:
            raise DamagedDatabase(f"the database is damaged: {error}; restore a copy") from None
        return facts

    def _dumped(self) -> dict[str, str]:
        if (error := self.work / names.DUMP_ERROR).exists():
            said = " ".join(error.read_text(errors="replace").split())
            hint = "; pass a newer Backup(postgres_image=)" if "version mismatch" in said else ""
            raise Refusal(f"cannot dump the database: {said}{hint}")
        if (self.work / names.NO_TABLES).exists():
            raise NoDatabase("the server has no tables yet")
        return {fact: (self.work / fact).read_text().strip() for fact in names.FACTS}

    def keep_damaged(self, name: str) -> Path:
        """Keeps a database that SQLite cannot read, and the keys, as the files that they are."""
        found = [path for each in (_SQLITE_FILE, *_JOURNALS, *names.KEYS) if (path := self.folder / each).exists()]
        require_room(self.folder, sum(path.stat().st_size for path in found))
        (target := self.shelf.folder / name).mkdir(parents=True, exist_ok=True)
        for path in found:
            shutil.copyfile(path, target / path.name)
        return target

    def stage(self, source: Path) -> None:
        """Unpacks a copy beside the server's files. The last step decides the restore, and `finish` carries it out."""
        unpacked, undecided = self.work / "unpacked", self.restoring.with_name("unpacking")
        for folder in (unpacked, undecided):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        archive.check_fit(archive.check(source, into=unpacked), self.database, self.image)
        require_room(self.folder, sum(path.stat().st_size for path in unpacked.iterdir()))
        archive.check(source, into=undecided)
        shutil.rmtree(self.restoring, ignore_errors=True)
        move(undecided, self.restoring)

    def finish(self) -> None:
        """Moves the staged files into place. It can be cut off anywhere, and run again."""
        if (self.restoring / names.DATABASE_FILES[names.POSTGRES]).exists():
            raise Refusal(
                "a restore was interrupted, so the database and the keys may not belong together; "
                "run `gatehouse restore` again"
            )
        if (self.restoring / _SQLITE_FILE).exists():
            for name in _JOURNALS:  # SQLite would apply the old database's log to the new one
                (self.folder / name).unlink(missing_ok=True)
            sync(self.folder)
        # The last policy may name a user whom the copy lacks. The server must get ready for the controller to add them.
        if (accepted := self.folder / names.ACCEPTED_POLICY).exists():
            with written(accepted) as file:
                file.write(names.CLOSED_POLICY.encode())
        for path in sorted(self.restoring.iterdir()):
            move(path, self.folder / path.name)
        self.restoring.rmdir()
