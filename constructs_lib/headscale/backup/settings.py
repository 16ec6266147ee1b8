"""Which copies of a headscale server's data are taken."""

from dataclasses import dataclass
from datetime import timedelta

from constructs_lib.checks.arguments import check_number
from constructs_lib.checks.errors import shown, value_problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.headscale.backup.schedule import SCHEDULES
from constructs_lib.kube.image import Image, as_image
from constructs_lib.pods.deployment import PYTHON_IMAGE
from constructs_lib.resources.volume import Volume

DEFAULT_KEEP = 14
POSTGRES_IMAGE = "docker.io/library/postgres:18-alpine"


@dataclass(frozen=True, kw_only=True)
class Backup:
    """Copies of a headscale server's database and keys. One is taken before each change of the server's image.

    Args:
        every: How often to write a copy to a second volume, counted from midnight UTC: minutes that divide an hour,
            hours that divide a day, one day, or seven. Default: no schedule.
        keep: How many scheduled copies are kept. Default: 14.
        volume: The volume for the scheduled copies. Default: a retained 1Gi claim named "headscale-backups".
        image: Any image that has Python 3.11 or newer as `python3`. Default: "docker.io/library/python:3.13-slim".
        postgres_image: For a server on PostgreSQL, an image with a shell, `pg_dump`, `pg_restore` and `psql`, of the
            database's major version or a later one. Default: "docker.io/library/postgres:18-alpine".
    """

    every: timedelta | None = None
    keep: int = DEFAULT_KEEP
    volume: Volume | None = None
    image: str | Image = PYTHON_IMAGE
    postgres_image: str | Image = POSTGRES_IMAGE

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            if isinstance(self.every, timedelta) and self.every not in SCHEDULES:
                problems.add(
                    f"every is {shown(self.every)}; use minutes that divide an hour, hours that divide a day, "
                    "one day, or seven"
                )
            check_number(problems, "keep", self.keep, 1)
            if is_token(self.keep):
                problems.add("keep must be known at synth; write a number")
            if self.every is None and (self.volume is not None or self.keep != DEFAULT_KEEP):
                problems.add("keep and volume are for scheduled copies; pass every= too, such as timedelta(days=1)")
            for image in (self.image, self.postgres_image):
                if isinstance(image, str):
                    with problems.catching():
                        as_image(image)
