"""Where a registry keeps its files: in a folder, or in an object store.

Both hold NAME/FILE, and have the same methods, which `Folder` describes. A reader never sees a
partial file. Failures are `OSError`s, and an absent file is a `FileNotFoundError`.
"""

import errno
import mmap
import os
import re
import secrets
import sys
import tempfile
import time
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from functools import cached_property
from io import BufferedRandom
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ..errors import InputError

if TYPE_CHECKING:
    from obstore import UpdateVersion
    from obstore.store import ObjectStore

Content = mmap.mmap  # a private copy of a file's bytes, so that the file may change afterwards

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+(.*)")  # `Path` leaves only one of the slashes
_SCHEMES = ("s3", "gs", "az")
_ABANDONED_SECONDS = 24 * 3600  # an unfinished file this old was left by a killed process
_LOCK_SECONDS = 60  # a lock is held for a few small requests, so an older one was abandoned


def is_url(location: str | Path) -> bool:
    return _URL.fullmatch(str(location)) is not None


def open_storage(location: str | Path) -> "Folder | Bucket":
    """The storage at a path or URL. Nothing is read yet."""
    if (url := _URL.fullmatch(str(location))) is None:
        return Folder(Path(location))
    scheme, rest = url[1].lower(), url[2].rstrip("/")
    if scheme not in _SCHEMES or not rest:
        raise InputError(
            f"models cannot be kept at {str(location)!r:.200}: give a folder, "
            "or s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX"
        )
    return Bucket(f"{scheme}://{rest}")


def read_file(path: Path) -> Content:
    with path.open("rb") as file:
        content = _allocate(os.fstat(file.fileno()).st_size)
        file.readinto(content)
    return content


def _allocate(size: int) -> Content:
    return mmap.mmap(-1, max(size, 1))  # a map cannot be empty


class Folder:
    def __init__(self, location: Path) -> None:
        self.location = location

    def prepare(self) -> None:
        """Make the folder, or find the bucket."""
        self.location.mkdir(parents=True, exist_ok=True)

    def folders(self) -> list[str]:
        return self.files("")

    def files(self, name: str) -> list[str]:
        try:
            return [entry.name for entry in (self.location / name).iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def path(self, name: str, file: str) -> Path:
        return self.location / name / file

    def stamp(self, name: str, file: str) -> Hashable:
        """A value that changes when the file is completed or replaced."""
        status = self.path(name, file).stat()
        return status.st_size, status.st_mtime_ns

    def read(self, name: str, file: str) -> bytes:
        """A small file's bytes."""
        return self.path(name, file).read_bytes()

    def fetch(self, name: str, file: str) -> Content:
        return read_file(self.path(name, file))

    def write(self, name: str, file: str, content: bytes) -> None:
        """Write a small file, in place of any that is there."""
        with self.draft(name) as draft:
            draft.write(content)
            written = _flushed(draft)
            draft.close()  # Windows renames no open file
            written.replace(self.path(name, file))

    @contextmanager
    def draft(self, name: str) -> Iterator[BufferedRandom]:
        """A temporary file for `publish`. It is always removed afterwards."""
        path = self.path(name, f".{secrets.token_hex(8)}.draft")
        path.parent.mkdir(parents=True, exist_ok=True)
        for old in path.parent.glob(".*.draft"):
            with suppress(OSError):
                if time.time() - old.stat().st_mtime > _ABANDONED_SECONDS:
                    old.unlink()
        try:
            with path.open("x+b") as file:
                yield file
        finally:
            path.unlink(missing_ok=True)

    def publish(self, draft: BufferedRandom, name: str, file: str) -> None:
        """Store a draft under a new name, or raise `FileExistsError`."""
        os.link(_flushed(draft), self.path(name, file))  # unlike a rename, it never replaces

    def delete(self, name: str, file: str) -> None:
        self.path(name, file).unlink()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Keep out the other writers of this name, on any machine. Readers take no lock."""
        path = self.path(name, ".lock")
        with path.open("ab") as file:  # NFS locks only a file that is open for writing
            with suppress(PermissionError):
                path.chmod(0o666)  # so that every user who may write the folder can take it
            if sys.platform != "win32":  # where only the hard link keeps two trainers apart
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def one_listing(self) -> AbstractContextManager[None]:
        """Within this block, storage that is slow to list may answer from a single listing."""
        return nullcontext()


def _flushed(file: BufferedRandom) -> Path:
    """Have the bytes on disk before the file gets its name, in case the power fails."""
    file.flush()
    os.fsync(file.fileno())
    return Path(file.name)


class Bucket:
    """S3, Google Cloud Storage or Azure. Credentials and the endpoint come from the environment."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._held: dict[str, dict[str, str | None]] | None = None
        self._small_files: dict[tuple[str, str], tuple[Hashable, bytes]] = {}

    def prepare(self) -> None:
        self.folders()

    def folders(self) -> list[str]:
        return list(self._listing())

    def files(self, name: str) -> list[str]:
        return list(self._listing(name).get(name, ()))

    def path(self, name: str, file: str) -> str:
        return f"{self.location}/{name}/{file}"

    def stamp(self, name: str, file: str) -> Hashable:
        try:
            return self._listing(name)[name][file]
        except KeyError:
            raise FileNotFoundError(errno.ENOENT, "no such object", self.path(name, file)) from None

    def read(self, name: str, file: str) -> bytes:
        stamp, known = self.stamp(name, file), self._small_files.get((name, file))
        if known is None or known[0] != stamp:
            with self._requests():
                found = self._store.get(f"{name}/{file}")
                known = self._small_files[name, file] = found.meta["e_tag"], bytes(found.bytes())
        return known[1]

    def fetch(self, name: str, file: str) -> Content:
        with self._requests():
            found = self._store.get(f"{name}/{file}")
            content = _allocate(found.meta["size"])
            for chunk in found.stream(1 << 20):
                content.write(chunk)
        content.seek(0)
        return content

    def write(self, name: str, file: str, content: bytes) -> None:
        with self._requests():
            self._store.put(f"{name}/{file}", content)

    def draft(self, name: str) -> BufferedRandom:
        return cast(BufferedRandom, tempfile.NamedTemporaryFile())

    def publish(self, draft: BufferedRandom, name: str, file: str) -> None:
        draft.flush()
        with self._requests():
            # No answer comes until the upload ends, so the usual wait for one would be too short.
            self._connect(patience="1h").put(f"{name}/{file}", Path(draft.name), mode="create")

    def delete(self, name: str, file: str) -> None:
        with self._requests():
            self._store.delete(f"{name}/{file}")

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """An object that is written only if absent, or in place of one that was abandoned."""
        key, token = f"{name}/.lock", secrets.token_hex().encode()
        first_seen: dict[str | None, float] = {}
        while True:
            with suppress(FileExistsError), self._requests():
                self._store.put(key, token, mode="create")
                break
            with suppress(FileExistsError, FileNotFoundError), self._requests():
                holder, now = self._store.head(key), time.monotonic()
                if now - first_seen.setdefault(holder["e_tag"], now) > _LOCK_SECONDS:
                    seen = {tag: holder.get(tag) for tag in ("e_tag", "version") if holder.get(tag)}
                    self._store.put(key, token, mode=cast("UpdateVersion", seen))
                    break
            time.sleep(0.1)
        try:
            yield
        finally:
            self.delete(name, ".lock")

    @contextmanager
    def one_listing(self) -> Iterator[None]:
        outer, self._held = self._held, self._listing()
        try:
            yield
        finally:
            self._held = outer

    def _listing(self, name: str | None = None) -> dict[str, dict[str, str | None]]:
        """The ETags by folder and file, of one folder or of all."""
        if self._held is not None:
            return self._held
        folders: dict[str, dict[str, str | None]] = {}
        with self._requests():
            for found in self._store.list(name).collect():
                folder, _, file = found["path"].partition("/")
                folders.setdefault(folder, {})[file] = found["e_tag"]
        return folders

    @cached_property
    def _store(self) -> "ObjectStore":
        return self._connect(patience="20s")

    def _connect(self, patience: str) -> "ObjectStore":
        from obstore.store import from_url

        return from_url(
            self.location,
            client_options={"allow_http": True, "timeout": "1h", "read_timeout": patience},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=15)},
        )

    @contextmanager
    def _requests(self) -> Iterator[None]:
        """Raise the library's errors as the `OSError`s that a folder would give."""
        try:
            from obstore import exceptions
        except ModuleNotFoundError:
            raise InputError(
                f"{self.location} needs the library obstore: install Asamblea with the extra "
                "`object-storage`, as in pip install '.[object-storage]'"
            ) from None
        try:
            yield
        except (exceptions.AlreadyExistsError, exceptions.PreconditionError) as error:
            raise FileExistsError(errno.EEXIST, "another writer came first") from error
        except exceptions.BaseError as error:
            cause = " ".join(str(error).partition("\n\nDebug source")[0].split())
            if said := re.search("<Message>(.+?)</Message>", cause):  # S3 and Azure answer in XML
                cause = said[1]
            raise OSError(errno.EIO, cause, self.location) from error
