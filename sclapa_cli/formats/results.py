"""Finding what the steps left in a folder, by their summaries."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sclapa_cli.errors import DataError
from sclapa_cli.formats.output import read_json, sidecar

_SUMMARY = "summary.json"


@dataclass(frozen=True)
class StepOutput:
    summary: dict[str, Any]
    summary_path: Path

    @property
    def folder(self) -> Path:
        return self.summary_path.parent

    @property
    def file(self) -> Path | None:
        """The output of a step that writes one file, whose summary lies beside it."""
        beside = (path for path in self.folder.iterdir() if sidecar(path) == self.summary_path)
        return min(beside, default=None)


def find_steps(folder: Path) -> dict[str, StepOutput]:
    """The newest output of each command in a folder or just below it.

    A run's folder lists its own steps, which leaves out what an earlier run left behind.
    """
    if not folder.is_dir():
        raise DataError("it is not a folder", "Give the folder that -o named", folder)
    paths = [*folder.glob(f"*{_SUMMARY}"), *folder.glob(f"[!.]*/*{_SUMMARY}")]
    found = _by_command(sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path)))
    runs = [path for path in paths if "run" in _by_command([path])]
    if folder / _SUMMARY in runs or len(runs) == 1:
        run = folder / _SUMMARY if folder / _SUMMARY in runs else runs[0]
        listed = [run.parent / path for path in read_json(run)["steps"].values()]
        return _by_command([*filter(Path.exists, listed), run])
    if runs:
        raise DataError(
            "it holds several runs", f"Give one of them, such as {min(runs).parent}", folder
        )
    return found


def _by_command(paths: list[Path]) -> dict[str, StepOutput]:
    """Summaries of other programs are passed over. Of two of one command, the later stands."""
    found = {}
    for path in paths:
        if path.name != _SUMMARY and not path.name.endswith(f".{_SUMMARY}"):
            continue
        summary = read_json(path)
        if isinstance(summary, dict) and {"command", "version", "parameters"} <= summary.keys():
            found[summary["command"]] = StepOutput(summary, path)
    return found
