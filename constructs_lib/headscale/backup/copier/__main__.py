"""The steps that the server's pod, the schedule and the command run. Each prints what its caller needs."""

import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from . import archive, names
from .data import DamagedDatabase, Data, NoDatabase
from .files import Refusal, written
from .names import Reason
from .shelf import EXTENSION, Shelf

KEPT_ON_THE_SERVERS_VOLUME = 10  # of each reason; an upgrade that is rolled back adds two
RECEIVED = "received.tar.gz"


def start(data: Data) -> None:
    """Runs before the server does. If it fails, the new image never sees the database, and Helm rolls back."""
    if data.restoring.exists():
        with data.locked():
            if data.restoring.exists():
                data.finish()
                print("finished an interrupted restore")
    record = data.folder / names.LAST_IMAGE
    last = record.read_text() if record.exists() else ""
    if last == data.image:
        return
    try:
        with data.locked():
            print(f"kept {data.shelf.add(data.take(), Reason.BEFORE_UPGRADE, KEPT_ON_THE_SERVERS_VOLUME)}")
    except NoDatabase:
        pass
    except (Refusal, OSError) as error:
        if not () < archive.version_in(data.image) < archive.version_in(last):
            raise Refusal(f"{data.image} is not started without a copy of the data, and {error}") from None
        print(f"going back to {data.image} without a copy: {error}")
    record.parent.mkdir(exist_ok=True)
    with written(record) as file:
        file.write(data.image.encode())


def scheduled(data: Data, keep: str) -> None:
    with data.locked():
        print(f"kept {Shelf(Path(os.environ[names.COPIES])).add(data.take(), Reason.SCHEDULED, int(keep))}")


def idle(data: Data, seconds: str) -> None:
    time.sleep(int(seconds))


def listing(data: Data) -> None:
    found = {}
    for name, path in _stored(data):
        try:
            found[name] = archive.peek(path).summary
        except Refusal:
            found[name] = "cannot be read"
    print(json.dumps(dict(sorted(found.items(), key=lambda item: item[0].split("-")[-2:]))))


def send(data: Data, name: str = "") -> None:
    """Prints a stored copy, or a new one."""
    with data.locked():
        content = (_named(data, name) if name else data.take()).open("rb")
    with content:
        shutil.copyfileobj(content, sys.stdout.buffer)


def receive(data: Data, name: str = "") -> None:
    """Checks the copy to restore, which is a stored one or the input, and holds it where no pruning reaches it."""
    if name:
        archive.check(_named(data, name))
    with _named(data, name).open("rb") if name else sys.stdin.buffer as content, written(data.work / RECEIVED) as file:
        shutil.copyfileobj(content, file)
    archive.check_fit(manifest := archive.check(data.work / RECEIVED), data.database, data.image)
    print(manifest.summary)


def stage(data: Data) -> None:
    """Keeps what the server has, and decides the restore. The server must be stopped."""
    with data.locked():
        if data.restoring.exists():
            print(f"The interrupted restore has kept what it replaced, as the last {Reason.BEFORE_RESTORE} copy.")
        else:
            with suppress(NoDatabase):
                print(_keep(data))
        data.stage(data.work / RECEIVED)


def finish(data: Data) -> None:
    with data.locked():
        data.finish()


def _keep(data: Data) -> str:
    try:
        name = data.shelf.add(data.take(), Reason.BEFORE_RESTORE, KEPT_ON_THE_SERVERS_VOLUME)
    except DamagedDatabase:
        folder = data.keep_damaged(time.strftime("damaged-%Y%m%d-%H%M%S", time.gmtime()))
        return f"The server's database was damaged. Its files are kept in {folder}."
    return f"Kept what the server had. To go back to it: gatehouse restore --copy {name}"


def _stored(data: Data) -> Iterator[tuple[str, Path]]:
    second = [Shelf(Path(os.environ[names.COPIES]))] if names.COPIES in os.environ else []
    for path in (path for shelf in (data.shelf, *second) for reason in Reason for path in shelf.copies(reason)):
        yield path.name.removesuffix(EXTENSION), path


def _named(data: Data, name: str) -> Path:
    if path := dict(_stored(data)).get(name):
        return path
    raise Refusal(f"the server has no copy named {name!r}; `gatehouse backup --list` shows those that it has")


def main() -> None:
    steps: list[Callable[..., None]] = [start, scheduled, idle, listing, send, receive, stage, finish]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # a container's first process has no default for it
    os.umask(0o077)
    folder, work, database, image = (
        os.environ[name] for name in (names.DATA, names.WORK, names.DATABASE, names.SERVER_IMAGE)
    )
    data = Data(folder=Path(folder), work=Path(work), database=database, image=image)
    try:
        {step.__name__: step for step in steps}[sys.argv[1]](data, *sys.argv[2:])
    except (Refusal, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
