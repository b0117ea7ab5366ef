"""Reading a SQLite file without changing it or its folder, whether or not its host is running."""

import sqlite3
from pathlib import Path
from typing import Any

import casstore


class DatabaseError(casstore.ValidationError):
    """A database is damaged, unreadable or of no known kind."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__("database", f"{path}: {reason}")


class Database:
    """A read-only connection would still make the `-wal` and `-shm` files, or fail where it cannot."""

    def __init__(self, path: Path) -> None:
        self.path, file = path, path.resolve()
        log, index, journal = (Path(f"{file}-{suffix}").exists() for suffix in ("wal", "shm", "journal"))
        is_locked = journal or (log and index)  # Its host may be running, and then the locks keep us right.
        options = "readonly_shm=1" if is_locked else "vfs=unix-none" if log else "immutable=1"
        try:
            self._stamp = None if is_locked else self._current_stamp()
            self._connection = sqlite3.connect(f"{file.as_uri()}?mode=ro&{options}", uri=True, timeout=60)
        except OSError as error:
            raise DatabaseError(path, f"cannot be read ({error.strerror})") from None
        except sqlite3.Error:
            raise DatabaseError(path, "cannot be opened") from None
        if log and not is_locked:  # SQLite then keeps the log's index in memory.
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._connection.execute("PRAGMA trusted_schema = OFF")

    def close(self) -> None:
        self._connection.close()

    def rows(self, query: str, *parameters: object) -> list[Any]:
        try:
            rows = self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:  # Its message could quote content.
            code = getattr(error, "sqlite_errorname", None) or type(error).__name__
            raise DatabaseError(self.path, f"is damaged or cannot be read ({code})") from None
        if self._stamp and self._stamp != self._current_stamp():
            raise DatabaseError(self.path, "its host began to write during the import; run it again")
        return rows

    def tables(self) -> dict[str, set[str]]:
        """The columns of each ordinary table. A view or a virtual table could compute anything."""
        names = self.rows("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0")
        query = "SELECT name FROM pragma_table_info(?)"
        return {name: {column for (column,) in self.rows(query, name)} for (name,) in names}

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns
