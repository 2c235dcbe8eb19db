"""A run's folder and devices, and the results that it keeps there in order to resume."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfsparse._base.files import blame, write_atomically
from tfsparse._base.progress import Progress
from tfsparse.training.devices import Devices
from tfsparse.training.folder import read_json


@dataclass(frozen=True)
class Workspace:
    folder: Path
    devices: Devices
    checkpoint_seconds: float
    progress: Progress
    announce: Callable[[str], None]
    """Shows the user one line."""

    def checkpoint(self, name: str) -> Path:
        return self.folder / f"{name}.checkpoint.npz"

    def once(self, path: Path, write: Callable[[], None]) -> None:
        """Has one worker write `path`, unless it is there from before the run resumed."""
        self.devices.on_chief(lambda: None if path.exists() else write())

    def remembered(self, name: str, find: Callable[[], Any]) -> Any:
        """What `find` returns, kept as JSON so that every worker and a resumed run see the same."""
        path = self.folder / f"{name}.json"
        self.once(path, lambda: write_atomically(path, json.dumps(find()).encode()))
        return self.recalled(name)

    def recalled(self, name: str) -> Any:
        with blame(self.folder):
            return read_json(self.folder / f"{name}.json")
