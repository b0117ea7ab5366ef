"""Files and folders that appear whole or not at all, and never over something that is there."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from casstore_index.errors import ValidationError
from casstore_index.local import files
from casstore_index.local.folder import make_folder

Location = str | os.PathLike[str]
Destination = Location | BufferedIOBase
"""Where a bag goes: a new path, or an empty file that is open for writing and can seek."""
Progress = Callable[[int, int], object]
"""Called outside any transaction, with how much is done and how much there is."""


def to_path(field: str, location: object) -> Path:
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise ValidationError(field, "must be a path")
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        raise ValidationError(field, "holds a character that no file name can") from None
    if "://" in text:  # A URL may hold a password, which must not become the name of a folder.
        raise ValidationError(field, "must be a path, not a URL")
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (pathlib's raises for an unknown user)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


@contextmanager
def new_output(
    to: Location, *, is_folder: bool, replaces: Callable[[Path], bool] = _is_empty_folder
) -> Iterator[Path]:
    """Yield a private, empty temporary file or folder, which is renamed to `to` on success.

    The caller syncs what it writes.
    """
    path = to_path("to", to)

    def require_vacant() -> None:
        if path.is_symlink() or (path.exists() and not (path.is_dir() == is_folder and replaces(path))):
            raise ValidationError("to", f"{path} exists; name a new {'folder' if is_folder else 'file'}")

    with files.explained(path):
        require_vacant()
        make_folder(path.parent)
        partial = path.with_name(f".{path.name[:48]}.{os.urandom(4).hex()}.partial")
        try:
            _create(partial, is_folder)
            yield partial
            # A rename would overwrite, so the name is first reserved by an exclusive create. A hard link
            # would do both at once, but not every file system has them.
            try:
                _create(path, is_folder)
            except FileExistsError:
                require_vacant()
            partial.rename(path)
            files.sync_folder(path.parent)
        finally:
            if partial.is_dir():
                import shutil  # Only here, since it would slow every start of the command line.

                shutil.rmtree(partial)
            partial.unlink(missing_ok=True)


def _create(path: Path, is_folder: bool) -> None:
    if is_folder:
        path.mkdir(0o700)
    else:
        path.touch(0o600, exist_ok=False)
