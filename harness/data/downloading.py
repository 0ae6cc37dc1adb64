"""Fetching the data sets whose makers offer them at a public address."""

import gzip
import hashlib
import logging
import shutil
import tarfile
import time
import zlib
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from ssl import SSLError
from tempfile import TemporaryDirectory
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from harness.data.checking import benchmark_of, named_root, usual_run
from harness.errors import InputError, Problem
from harness.utils import progress

log = logging.getLogger(__name__)
_CHUNK = 1 << 20
_PATIENCE_SECONDS = 60
_PAUSES_SECONDS = (1, 4, 15)
_ASKS_TO_WAIT = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def download_data(name: str, root: Path | None) -> str:
    """Fetch what `root` lacks, and say what was done. Nothing that is there is overwritten."""
    run = usual_run(name, root)
    if (reader := benchmark_of(run)) is None:
        raise InputError(Problem(f"there is nothing to download for {run.reader.portable_name}", run.reader.summary))
    if not reader.downloads:
        raise InputError(Problem(f"{reader.title} cannot be fetched for you", f"It comes from {reader.source}."))
    root = named_root(run)
    missing = [(url, md5, root / made) for url, md5, made in reader.downloads if not (root / made).exists()]
    with suppress(InputError, OSError):
        if not reader.read(root).caveats and reader.read_test(root):
            return f"{reader.title} is already there."
    if not missing:
        present = " and ".join(str(root / made) for _, _, made in reader.downloads)
        return f"Nothing was fetched. To replace it with a fresh copy, first remove {present}."
    for url, md5, target in missing:
        try:
            fetch(url, md5, target)
        except (OSError, HTTPException) as error:
            fix = f"Try again, which goes on from where this stopped, or fetch it another way and unpack it in {root}."
            raise InputError(Problem(f"cannot fetch {url}: {error}", fix)) from None
    return f"Fetched {reader.title} into {root}."


def fetch(url: str, md5: str, target: Path) -> None:
    """Make `target`, whole or not at all: the file at `url` if it has that name, or else that entry of the archive."""
    target.parent.mkdir(parents=True, exist_ok=True)
    name = PurePosixPath(url).name
    partial = target.with_name(f".{name}.partial")
    _save_patiently(url, partial)
    with TemporaryDirectory(prefix=".download-", dir=target.parent) as temporary:
        file = partial.rename(Path(temporary, name))
        with file.open("rb") as content:
            found = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if found != md5:
            raise InputError(Problem(f"{url} has the MD5 {found}, not {md5}", "It was not used. Try again later."))
        if file.name != target.name:
            _unpack(file, target.name)
        file.with_name(target.name).rename(target)


def _save_patiently(url: str, file: Path) -> None:
    """It gives up only when several tries in a row get no further than an earlier one."""
    pauses, furthest = iter(_PAUSES_SECONDS), _size(file)
    while True:
        try:
            return _save_the_rest(url, file)
        except (URLError, HTTPException, ConnectionError, TimeoutError, SSLError) as error:
            if (
                isinstance(error, HTTPError)
                and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
                and _size(file)
            ):
                return None  # nothing is left to fetch, and the checksum decides
            if _size(file) > furthest:
                pauses, furthest = iter(_PAUSES_SECONDS), _size(file)
            is_refusal = isinstance(error, HTTPError) and error.code < 500 and error.code not in _ASKS_TO_WAIT
            if is_refusal or (pause := next(pauses, None)) is None:
                raise
            log.warning("Fetching %s failed (%s). Trying again in %g s.", url, error, pause)
            time.sleep(pause)


def _save_the_rest(url: str, file: Path) -> None:
    headers = {"User-Agent": "bia-harness"} | ({"Range": f"bytes={_size(file)}-"} if _size(file) else {})
    with (
        urlopen(Request(url, headers=headers), timeout=_PATIENCE_SECONDS) as response,
        file.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as out,
    ):
        size = None if response.length is None else out.tell() + response.length
        with progress.task(f"Downloading {PurePosixPath(url).name}", size) as advance:
            advance(out.tell())
            while chunk := response.read1(_CHUNK):
                out.write(chunk)
                advance(len(chunk))
        if size is not None and out.tell() < size:
            raise ConnectionError(f"the connection ended after {out.tell():,} of {size:,} bytes")


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _unpack(file: Path, wanted: str) -> None:
    """Only plain files are written, by us and under `wanted`: no links, devices, owners or modes."""
    try:
        with (
            gzip.open(file) as stream,
            tarfile.open(fileobj=stream, mode="r:") as archive,
            progress.task(f"Unpacking {file.name}", None) as advance,
        ):
            for member in archive:
                path = PurePosixPath(member.name.replace("\\", "/"))
                leaves = path.is_absolute() or ".." in path.parts or ":" in member.name
                if leaves or not (member.isfile() or member.isdir()):
                    raise InputError(Problem(f"{file.name} was not unpacked: its entry {member.name} is not safe"))
                if path.parts[:1] == (wanted,) and (content := archive.extractfile(member)):
                    (file.parent / path).parent.mkdir(parents=True, exist_ok=True)
                    with (file.parent / path).open("wb") as out:
                        shutil.copyfileobj(content, out)
                advance(1)
            while stream.read(_CHUNK):  # gzip compares its check value only at the very end
                pass
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(Problem(f"{file.name} is damaged or is not an archive: {error}")) from None
    if not file.with_name(wanted).exists():
        raise InputError(Problem(f"{file.name} does not hold {wanted}"))
