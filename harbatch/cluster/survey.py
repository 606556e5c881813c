"""Run as a script on a cluster's head before a job, so it may use only what Ray brings."""

import importlib.metadata
import json
import os
import platform
from pathlib import Path

from packaging.requirements import Requirement

MARK = "harbatch survey: "


def _is_met(line: str) -> bool:
    wanted = Requirement(line)
    if wanted.marker and not wanted.marker.evaluate():
        return True
    try:
        return wanted.specifier.contains(importlib.metadata.version(wanted.name), prereleases=True)
    except importlib.metadata.PackageNotFoundError:
        return False


if __name__ == "__main__":
    asked = json.loads(Path("asked.json").read_text("utf-8"))
    facts = {
        "python": platform.python_version(),
        "ray": importlib.metadata.version("ray"),
        "lacking": [line for line in asked["requirements"] if not _is_met(line)],
        "unseen": [path for path in asked["paths"] if not os.path.exists(path)],
    }
    print(MARK + json.dumps(facts))
