"""The SQLite file: its version, a connection for each thread, and transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from firmware_protocol.errors import RigwatchError

_SCHEMAS = ("schema.sql", "schema-2.sql")
"""Each file migrates a store from the previous format to its own."""
FORMAT_VERSION = len(_SCHEMAS)
_BUSY_TIMEOUT_S = 60
_PRIVATE = 0o600
"""The file's mode, since others may be able to read the folder. SQLite's side files inherit it."""
_NO_ROOM_TO_OPEN = (sqlite3.SQLITE_IOERR_SHMOPEN, sqlite3.SQLITE_IOERR_SHMSIZE)
"""The errors of a full disk, on which even a reader fails because it must create a side file."""

GIVE_WAY_S = 0.12
"""A long job pauses this long between steps, as a waiting writer retries ten times a second."""


def _schema(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


class _ThreadConnection(sqlite3.Connection):
    """One thread's connection. It has no owner to close it, so it closes itself when collected."""

    def __del__(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # It was never opened.
            self.close()


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._immutable_uri = f"{path.absolute().as_uri()}?immutable=1"
        self._local = threading.local()
        version = self.one("PRAGMA user_version")
        if version == 0:
            raise RigwatchError(f"{path} is not a rigwatch store; restore it from a backup")
        if version > FORMAT_VERSION:
            raise RigwatchError(
                f"{path} has format {version} and this rigwatch reads up to {FORMAT_VERSION}; "
                "upgrade rigwatch"
            )
        if version < FORMAT_VERSION:
            self._migrate()

    def _migrate(self) -> None:
        with self.transaction():  # Another process may have done it by the time that this begins.
            for name in _SCHEMAS[self.one("PRAGMA user_version") :]:
                # `executescript` would end the transaction.
                for statement in _schema(name).split(";\n"):
                    self.execute(statement)
            self.execute(f"PRAGMA user_version={FORMAT_VERSION}")

    @staticmethod
    def create(path: Path) -> None:
        schema = "".join(map(_schema, _SCHEMAS))
        draft = path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        draft.touch(_PRIVATE)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(f"BEGIN; {schema} PRAGMA user_version={FORMAT_VERSION}; END")
            connection.execute("PRAGMA journal_mode=WAL")
        draft.replace(path)

    def execute(self, sql: str, *values: object) -> sqlite3.Cursor:
        with self._translated_errors():
            return self._connection().execute(sql, values)

    def rows(self, sql: str, *values: object) -> list[Any]:
        with self._translated_errors():
            try:
                return self._connection().execute(sql, values).fetchall()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode not in _NO_ROOM_TO_OPEN:
                    raise
            # Nobody else has the store open, or its side files would be there.
            with closing(sqlite3.connect(self._immutable_uri, uri=True)) as reader:
                return reader.execute(sql, values).fetchall()

    def one(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Apply all of the changes or none. They are on the disk when the outermost one ends."""
        with self._translated_errors():
            connection = self._connection()
        nested = connection.in_transaction
        self.execute("SAVEPOINT part" if nested else "BEGIN IMMEDIATE")
        try:
            yield
            self.execute("RELEASE part" if nested else "COMMIT")
        except BaseException:
            # A full disk makes SQLite roll back by itself.
            if connection.in_transaction:
                self.execute("ROLLBACK TO part" if nested else "ROLLBACK")
                if nested:
                    self.execute("RELEASE part")
            raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Give reads one consistent view, whatever is deleted meanwhile. Writers never wait."""
        with self._translated_errors():
            connection = self._connection()
        if connection.in_transaction:
            yield
            return
        self.execute("BEGIN")
        try:
            yield
        finally:
            connection.rollback()

    def used_bytes(self) -> int:
        pages = self.one("PRAGMA page_count") - self.one("PRAGMA freelist_count")
        return int(pages * self.one("PRAGMA page_size"))

    def copy_to(self, path: Path) -> None:
        """Make a consistent copy, even while the collector writes."""
        path.touch(_PRIVATE)
        try:
            with closing(sqlite3.connect(path)) as copy:
                self._connection().backup(copy)
        except BaseException as error:
            path.unlink()
            if isinstance(error, sqlite3.Error):
                raise StoreError(
                    f"cannot copy the store to {path} ({error}); check that disk's free space"
                ) from error
            raise

    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            opened = sqlite3.connect(
                self.path,
                timeout=_BUSY_TIMEOUT_S,
                isolation_level=None,
                check_same_thread=False,  # Another thread may be the one that drops it.
                factory=_ThreadConnection,
            )
            # A rig deletes samples once we acknowledge them, so a commit must survive a power cut.
            opened.execute("PRAGMA synchronous=FULL")
            opened.execute("PRAGMA foreign_keys=ON")
            opened.execute(f"PRAGMA journal_size_limit={64 * 2**20}")
            self._local.connection = opened
        connection: sqlite3.Connection = self._local.connection
        return connection

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeEncodeError as error:
            raise RigwatchError(f"{error.object!r} is not valid text; type it again") from None
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise StoreError(
                    f"another program has held {self.path} for {_BUSY_TIMEOUT_S} s; let it "
                    "finish or close it, and try again"
                ) from error
            raise StoreError(
                f"cannot use {self.path} ({error}); check the disk's free space and permissions"
            ) from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise StoreError(
                f"{self.path} is damaged ({error}); restore it from a backup"
            ) from error


class StoreError(RigwatchError):
    """The store itself failed, for a reason that has nothing to do with the request."""
