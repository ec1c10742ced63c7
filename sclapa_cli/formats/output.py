"""Writing outputs safely: whole or not at all, and never over a file that is not ours."""

import dataclasses
import errno
import fcntl
import glob
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sclapa_cli import __version__
from sclapa_cli.errors import DataError

_TEMPORARY = ".sclapa-tmp-"
_LEDGER = ".sclapa-files.json"
_LOCK = ".sclapa-lock"
_SAMPLED_BYTES = 1 << 20
_MAKE_WAY = "Move it away, or choose another -o"

# These change how fast a result comes, never the result.
_UNRECORDED = {"threads", "memory", "scheduler", "cluster"}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, with its suffix, and rename it once it is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{_TEMPORARY}{secrets.token_hex(4)}-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.errno and (not error.filename or _TEMPORARY in str(error.filename)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        _remove(temporary)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def digest(path: Path) -> str:
    """Tell one file from another by its size and both ends, quickly at any size."""
    size = path.stat().st_size
    with path.open("rb") as file:
        content = hashlib.sha256(file.read(_SAMPLED_BYTES))
        file.seek(max(0, size - _SAMPLED_BYTES))
        content.update(file.read())
    return f"{size}-{content.hexdigest()[:32]}"


@contextmanager
def output_folder(folder: Path, command: str, names: Iterable[str]) -> Iterator[Path]:
    """Hold `folder` for one command, which will write the files or subfolders `names`.

    A ledger in the folder lists what we wrote there. A name that exists and is not in it, was
    written by another command, or has changed since, is refused before any work starts.
    """
    names = list(names)
    _check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        check_free(folder, command, names)
        for name in names:
            _remove_leftovers(folder / name)
        _record(folder, {name: {"command": command, "digest": None} for name in names})
        try:
            yield folder
        finally:
            _record(folder, {name: _entry(folder / name, command) for name in names})


def check_free(folder: Path, command: str, names: Iterable[str]) -> None:
    """Refuse what `output_folder` would refuse, without writing anything."""
    ledger = _read_ledger(folder)
    for name in names:
        _check_folder((folder / name).parent)
        _check_ours(folder / name, command, ledger.get(name))


def remove_earlier(folder: Path, command: str, names: Iterable[str]) -> None:
    """Remove those of some files that `command` wrote, and that nobody has edited since."""
    ledger = _read_ledger(folder)
    for name in names:
        if name in ledger and ledger[name] == _entry(folder / name, command):
            (folder / name).unlink()


def _check_folder(folder: Path) -> None:
    for path in (folder, *folder.parents):
        if path.is_file():
            raise DataError("it is a file, and a folder is needed there", _MAKE_WAY, path)


def _read_ledger(folder: Path) -> dict[str, Any]:
    return read_json(folder / _LEDGER) if (folder / _LEDGER).exists() else {}


def _record(folder: Path, entries: dict[str, Any]) -> None:
    ledger = _read_ledger(folder) | entries
    write_json(folder / _LEDGER, {name: entry for name, entry in ledger.items() if entry})


def _entry(path: Path, command: str) -> dict[str, Any] | None:
    if not path.exists():
        return None
    return {"command": command, "digest": digest(path) if path.is_file() else None}


def _check_ours(path: Path, command: str, entry: dict[str, Any] | None) -> None:
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if entry is None:
        raise DataError("it is in the way, and sclapa did not write it", _MAKE_WAY, path)
    if entry["command"] != command:
        raise DataError(f"it holds the results of 'sclapa {entry['command']}'", _MAKE_WAY, path)
    if entry["digest"] and (not path.is_file() or entry["digest"] != digest(path)):
        raise DataError("it has been edited since sclapa wrote it", _MAKE_WAY, path)


def _remove_leftovers(path: Path) -> None:
    """Remove the temporary files that a killed command left for `path`."""
    leftovers = list(path.parent.glob(f"{_TEMPORARY}*-{glob.escape(path.name)}"))
    leftovers += path.parent.glob(f"{_TEMPORARY}*-.sclapa-*")
    for leftover in [*leftovers, *(path.rglob(f"{_TEMPORARY}*") if path.is_dir() else [])]:
        _remove(leftover)


_held: set[Path] = set()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """A kernel lock, which ends with its process: a dead run never blocks the next."""
    key = folder.resolve()
    if key in _held:
        yield
        return
    with (folder / _LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            remedy = "Wait for it to end, or choose another -o"
            raise DataError("another sclapa command is writing here", remedy, folder) from None
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise  # Those three mean a mount without locks, as Lustre can be.
        _held.add(key)
        try:
            yield
        finally:
            _held.remove(key)


def refuse_to_overwrite(output: Path, inputs: Iterable[Path | None]) -> None:
    """Stop a command whose `-o FILE` is one of its own inputs, or a folder."""
    if output.is_dir():
        raise DataError("it is a folder", "Give -o the name of a file", output)
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise DataError("it is both an input and the output", "Choose another -o", output)


def refuse_foreign_file(output: Path) -> None:
    """Stop a command whose `-o FILE` exists without the summary that we write beside ours."""
    if output.is_file() and output.stat().st_size and not sidecar(output).exists():
        raise DataError("it is in the way, and sclapa did not write it", _MAKE_WAY, output)


def parameters(*groups: Any) -> dict[str, Any]:
    """The values in some option groups that can change a result."""
    values: dict[str, Any] = {}
    for name, value in (item for group in groups for item in vars(group).items()):
        if dataclasses.is_dataclass(value):
            values |= parameters(value)
        elif name not in _UNRECORDED:
            values[name] = value
    return values


def provenance(command: str, *groups: Any, **more: Any) -> dict[str, Any]:
    """What every output records: the version, parameters and seed that made it."""
    values = parameters(*groups) | more
    seed = values.pop("seed", None)
    record = {"version": __version__, "command": command, "seed": seed, "parameters": values}
    return json.loads(to_json(record))


def sidecar(path: Path) -> Path:
    """Where the summary of a single-file output goes: labels.tsv has labels.summary.json."""
    return path.with_name(f"{Path(path.name.removesuffix('.gz')).stem}.summary.json")


def to_json(data: Any) -> str:
    """Strict JSON: NumPy values become plain ones, paths text, and NaN and infinities null."""
    loose = json.dumps(data, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2)


def write_json(path: Path, data: Any) -> None:
    with atomic(path) as temporary:
        temporary.write_text(to_json(data) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        remedy = "Delete it and run the step that writes it again"
        raise DataError(f"it is not valid JSON ({error})", remedy, path) from error
