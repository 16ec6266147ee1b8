"""Where the node gets an image that it lacks: from a program on the host, or from the image's registry."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from gatehouse.cluster.state import State, read_json, write_json
from gatehouse.errors import CommandError

PROGRAMS_VARIABLE = "GATEHOUSE_PROGRAMS"


@dataclass(frozen=True)
class Sources:
    pull: bool = False
    programs: str | None = None
    """The folder whose programs take the place of the images with their names."""
    network: Mapping[str, str] = field(default_factory=dict)
    """The host's proxy and certificate settings, for a pull."""

    @classmethod
    def read(cls, state: State) -> Self:
        return cls(**read_json(state.sources))

    def write(self, state: State) -> None:
        write_json(state.sources, asdict(self))

    def provide(self, name: str) -> bool:
        """Whether the node can get an image whose path ends in `name`."""
        return self.pull or self.program(name) is not None

    def program(self, name: str) -> Path | None:
        """The program for images whose path ends in `name`, if the folder has one."""
        path = Path(self.programs or "", name)
        return path if self.programs and path.is_file() else None


def programs_folder() -> str | None:
    """The folder that GATEHOUSE_PROGRAMS names, if it is set."""
    named = os.environ.get(PROGRAMS_VARIABLE)
    if named and not Path(named).expanduser().is_dir():
        raise CommandError(f"{PROGRAMS_VARIABLE} is {named!r}, which is not a folder; correct it or unset it")
    return str(Path(named).expanduser().resolve()) if named else None
