"""All four stages on a few seconds of real footage. `labels.csv` here is model-labelled."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from harbatch import api, downloads
from harbatch.cluster.pool import cores
from harbatch.demo.footage import LAB, PARK
from harbatch.errors import UsageError
from harbatch.pose.packs import PACKS
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.runs import find_run


def run_demo(out: str, say: Callable[[object], None]) -> None:
    from harbatch.cluster import session

    folder = Folder(out)
    earlier = find_run(Folder(folder / "extract"))
    is_foreign = not files.stat(folder / f"videos/{PARK.name}") and next(
        files.walk(folder.uri), None
    )
    if is_foreign:
        raise UsageError(
            f"{folder.uri} holds files that the demo did not write. Choose another --out."
        )
    pack = earlier["fixed"]["models"] if earlier else _pack(say)
    say("Fetching the footage...")
    for path in downloads.fetch(PARK, *LAB):
        if not files.stat(folder / f"videos/{path.name}"):
            folder.write_bytes(f"videos/{path.name}", path.read_bytes())
    keypoints, dataset, model, labels = (
        folder / name for name in ("extract", "build", "train", "label")
    )
    with session.connected(None, cores()):  # one Ray for all four stages
        say("\n1/4 extract: videos to keypoints")
        say(api.extract(folder / "videos", keypoints, models=pack))
        say("\n2/4 build: keypoints and labels to clips")
        if not files.stat(folder / "labels.csv"):
            folder.write_bytes("labels.csv", Path(__file__).with_name("labels.csv").read_bytes())
        say(
            api.build(keypoints, folder / "labels.csv", dataset, val=0, test=0, stride=5, workers=1)
        )
        say("\n3/4 train: clips to a model")
        say(api.train(dataset, model, epochs=200, workers=1))
        say("\n4/4 label: keypoints and the model to segments")
        say(api.label(keypoints, model, labels, workers=1))
    overlay = api.render(labels, PARK.name, folder / "overlay.mp4")
    command = shlex.quote(sys.argv[0]) if Path(sys.argv[0]).stem == "harbatch" else "harbatch"
    say(
        f"\nWatch:  {overlay}\n"
        f"Tables: {folder / 'extract/keypoints'}\n"
        f"        {folder / 'label/segments'}\n"
        f"Labels: {folder / 'labels.csv'} (model-labelled; use it as a pattern for yours)\n\n"
        "So little footage shows the workflow, not accuracy: the overlay is of a video that the\n"
        "model trained on. Next, with videos of your own in one folder for each class:\n"
        f"  {command} extract VIDEOS --out "
        f"keypoints{'' if pack == 'rtm-s' else ' --models ' + pack}\n"
        f"  {command} build keypoints --labels folders --out dataset\n"
        f"  {command} train dataset --out model\n"
        f"  {command} label MORE_VIDEOS --model model --out labels\n\n"
        f"Open:   {api.report(labels, folder / 'report.html')}"
    )


def _pack(say: Callable[[object], None]) -> str:
    say("Fetching the pose models...")
    try:
        PACKS["rtm-s"].fetch()
    except UsageError as error:
        say(f"{error}\n\nThe demo goes on with blaze, which is much less accurate than rtm-s.")
        return "blaze"
    return "rtm-s"
