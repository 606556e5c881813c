"""One self-contained HTML page for any output folder. Its script draws it from embedded JSON."""

import base64
import hashlib
import json
from collections.abc import Callable
from importlib import resources
from typing import Any

from harbatch.settings import ReportSettings
from harbatch.skeleton import COCO17
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.runs import read_run
from harbatch.storage.single_file import writing_own
from harbatch.views import of_dataset, of_extraction, of_labels, of_model

MARK = '<meta name="generator" content="harbatch">'
_KINDS: dict[str, tuple[str, Callable[[str], list[dict[str, Any]]]]] = {
    "extract": ("Extraction", of_extraction.sections),
    "build": ("Dataset", of_dataset.sections),
    "train": ("Model", of_model.sections),
    "label": ("Labels", of_labels.sections),
}


def report(settings: ReportSettings) -> str:
    folder = Folder(settings.path)
    title, sections = _KINDS[read_run(folder, *_KINDS)["stage"]]
    data = {
        "title": title,
        "path": files.printable(folder.uri),
        "limbs": COCO17.limbs,
        "sections": sections(folder.uri),
    }
    out = settings.out or folder / "report.html"
    with writing_own(out, MARK.encode()) as file:
        file.write(_html(data).encode())
    return files.resolve(out)


def _html(data: dict[str, Any]) -> str:
    assets = resources.files("harbatch.views")
    style = (assets / "page.css").read_text("utf-8")
    script = "".join(
        (assets / name).read_text("utf-8") for name in ("draw.js", "review.js", "page.js")
    )
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Only this very script may run, and nothing may be fetched.
    policy = (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src "
        f"'sha256-{script_hash}'"
    )
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{MARK}\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>harbatch: {data['title']}</title><style>{style}</style></head>\n"
        f'<body><main></main><script type="application/json" id="data">{embedded}</script>\n'
        f"<script>{script}</script></body></html>\n"
    )
