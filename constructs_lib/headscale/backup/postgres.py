"""The script for PostgreSQL's official image, which has pg_dump, pg_restore and psql, but no Python."""

from constructs_lib.headscale.backup.copier import names

FILE = "postgres.sh"
COMMAND = ["sh", f"/app/{names.PACKAGE}/{FILE}"]

_DUMP = names.DATABASE_FILES[names.POSTGRES]
_TABLES = "from pg_tables where schemaname = current_schema()"
_FACTS = "\n".join(f"  sql -c '{query}' > {fact} 2> /dev/null || true" for fact, query in names.FACTS.items())

SCRIPT = f"""\
set -eu
umask 077
cd "${names.WORK}"
sql() {{ psql --no-psqlrc --no-password --quiet --tuples-only --no-align --set=ON_ERROR_STOP=1 "$@"; }}

case "$1" in
start)
  [ "$(cat "${names.DATA}/{names.LAST_IMAGE}" 2> /dev/null)" = "${names.SERVER_IMAGE}" ] || sh "$0" dump
  ;;
dump)
  # It never fails, because the program decides what a failure means.
  rm -f {names.NO_TABLES}
  if sh "$0" dump-or-fail 2> {names.DUMP_ERROR}; then rm {names.DUMP_ERROR}; fi
  ;;
dump-or-fail)
  schema=$(sql -c 'select distinct quote_ident(schemaname) {_TABLES}')
  if [ -z "$schema" ]; then touch {names.NO_TABLES}; exit; fi
  pg_dump --no-password --format=custom --lock-wait-timeout=60s --table="$schema.*" --file={_DUMP}
{_FACTS}
  ;;
load)
  staged="${names.DATA}/{names.RESTORING}"
  status=0
  sh "$0" load-or-fail "$staged/{_DUMP}" || status=$?
  case $status in
  0) rm "$staged/{_DUMP}" ;;
  1 | 3) rm -r "$staged" ;;  # nothing was committed; after a lost connection, psql's 2, that is not known
  esac
  exit $status
  ;;
load-or-fail)
  # pg_restore's own --clean would leave the tables that a later version of headscale has added.
  echo "set lock_timeout = '60s'; set client_min_messages = warning;" > drop.sql
  sql -c "select format('drop table if exists %I.%I cascade;', schemaname, tablename) {_TABLES}" >> drop.sql
  pg_restore --no-owner --no-privileges --no-tablespaces --file=all.sql "$2"
  # A server before PostgreSQL 17 refuses this setting, which pg_restore writes from that version on.
  sed '/^SET transaction_timeout = 0;$/d' all.sql > load.sql
  # Terse, because the details of an error quote rows.
  sql --set=VERBOSITY=terse --single-transaction --file=drop.sql --file=load.sql > /dev/null
  ;;
idle)
  trap exit TERM
  sleep "$2" &
  wait
  ;;
esac
"""
