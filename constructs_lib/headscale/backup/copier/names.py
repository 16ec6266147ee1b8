"""What the program, the constructs and the command agree on."""

from enum import StrEnum

PACKAGE = "copier"
COMMAND = ["python3", "-B", "-m", PACKAGE]
CONTAINER, POSTGRES_CONTAINER = "backup", "backup-postgres"
APPLICATION = "headscale-backup"  # in the labels of its objects
SUFFIX = "-backup"  # follows the server's name in that of the CronJob and of the program's ConfigMap

# A pod's volumes.
PROGRAM_VOLUME, WORK_VOLUME, COPIES_VOLUME = "backup-program", "backup-work", "backup-copies"
WORK_FOLDER, COPIES_FOLDER = "/work", "/copies"

# The variables of the containers.
DATA, WORK, COPIES, DATABASE, SERVER_IMAGE = "DATA", "WORK", "COPIES", "DATABASE", "SERVER_IMAGE"
SQLITE, POSTGRES = "SQLite", "PostgreSQL"

# In the server's volume, and in an archive.
NOISE_KEY = "noise_private.key"
KEYS = (NOISE_KEY, "derp_server_private.key")
DATABASE_FILES = {SQLITE: "db.sqlite", POSTGRES: "database.dump"}

# Only in the server's volume.
OWN_FOLDER = "backups"
LAST_IMAGE = f"{OWN_FOLDER}/last-image"
RESTORING = f"{OWN_FOLDER}/restoring"  # the files of a restore that has been decided, and are not yet in place
ACCEPTED_POLICY, CLOSED_POLICY = "accepted-policy.json", '{"acls": []}'  # as the reloader has them

# In the work folder. The PostgreSQL container leaves these for the program.
DUMP_ERROR, NO_TABLES = "dump-error", "no-tables"
FACTS = {
    "version": "select version from database_versions where id = 1",
    "users": "select count(*) from users where deleted_at is null",
    "machines": "select count(*) from nodes where deleted_at is null",
}


class Reason(StrEnum):
    """Why a stored copy was taken. It starts the copy's name."""

    SCHEDULED = "scheduled"
    BEFORE_UPGRADE = "before-upgrade"
    BEFORE_RESTORE = "before-restore"
