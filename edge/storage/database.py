"""SQLite on an SD card, which may be full, read-only or damaged at any time."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
RETRY_S = 5.0

# Any other error means that the file is at fault, not the disk.
_DISK_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}


class DiskError(Exception):
    """The transaction changed nothing and can be retried. `RecoveringDatabase.problem` says why."""


class RecoveringDatabase:
    """Opens on first use. A damaged file is moved aside, and its readable rows start a new one."""

    def __init__(
        self,
        path: Path,
        pragmas: str,
        tables: dict[str, str],
        on_open: Callable[[sqlite3.Connection, bool], None] = lambda _db, _repaired: None,
    ) -> None:
        self.path = path
        self.problem: str | None = None
        """The cause of the latest failure, until a write succeeds."""
        self._pragmas = pragmas
        self._tables = tables
        self._on_open = on_open
        self._damaged = path.with_suffix(".damaged")
        self._repairing = False
        self._db: sqlite3.Connection | None = None
        self._retry_at_s = 0.0

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        if time.monotonic() < self._retry_at_s:
            raise DiskError
        try:
            db = self._db or self._open()
            changes = db.total_changes
            with db:
                yield db
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            self._fail(error)
            raise DiskError from error
        if self.problem is not None and db.total_changes > changes:
            log.info("%s can be written again", self.path)
            self.problem = None

    def try_again_now(self) -> None:
        self._retry_at_s = 0.0

    def close(self) -> None:
        if self._db is not None:
            with suppress(sqlite3.Error):
                self._db.close()
            self._db = None

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._db = db = sqlite3.connect(self.path, timeout=1.0, check_same_thread=False)
        db.executescript(f"{self._pragmas} PRAGMA synchronous = FULL; PRAGMA cache_size = -256;")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise OSError("a newer rigwatch wrote it")
        if version < FORMAT_VERSION:
            tables = "".join(f"CREATE TABLE {name} ({of});" for name, of in self._tables.items())
            db.executescript(f"BEGIN; {tables} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
        with db:
            if self._repairing:
                self._salvage(db)
        with db:
            self._on_open(db, self._repairing)
        self._repairing = False
        return db

    def _salvage(self, db: sqlite3.Connection) -> None:
        """Read each table from both ends, as far as the damage."""
        with closing(sqlite3.connect(self._damaged)) as old:
            for table in self._tables:
                for order in ("ASC", "DESC"):
                    with suppress(sqlite3.Error, UnicodeDecodeError):
                        for row in old.execute(f"SELECT * FROM {table} ORDER BY rowid {order}"):
                            marks = ", ".join("?" * len(row))
                            db.execute(f"INSERT INTO {table} VALUES ({marks})", row)

    def _fail(self, error: Exception) -> None:
        self.close()
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if not isinstance(error, OSError) and code not in _DISK_FAULTS and not self._repairing:
            with suppress(OSError):
                self._set_aside(error)
                return
        self._retry_at_s = time.monotonic() + RETRY_S
        cause = getattr(error, "strerror", None) or error
        problem = f"cannot write {self.path} ({cause}); free some space, or check the SD card"
        if self.problem is None:
            log.warning("%s", problem)
        self.problem = problem

    def _set_aside(self, error: Exception) -> None:
        for suffix in ("-wal", "-shm", "-journal", ""):
            target = Path(f"{self._damaged}{suffix}")
            target.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").rename(target)
        self._repairing = True
        log.warning(
            "%s is damaged (%s): what can be read is kept, and the rest is in %s; if this "
            "happens again, replace the SD card",
            *(self.path, error, self._damaged.name),
        )
