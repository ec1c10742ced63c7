"""Options of where the region tasks run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sclapa_cli.options import option


@dataclass(frozen=True)
class ExecutorOptions:
    """Several machines"""

    scheduler: str | None = option(None, "Address of a running Dask scheduler to read BAMs on.")
    cluster: Mapping[str, Any] | None = None  # The config file's `cluster:` section.
