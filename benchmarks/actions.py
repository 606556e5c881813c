"""From raw video to one label for each, in three folds of unseen people: actions VIDEOS WORK.

VIDEOS holds CLASS/PERSON_*.avi, as Weizmann does. A video's answer is its longest-lasting label.
"""

import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq

import harbatch


def main() -> None:
    videos, work = sorted(Path(sys.argv[1]).resolve().glob("*/*.avi")), Path(sys.argv[2])
    person = {video: video.stem.split("_")[0] for video in videos}
    harbatch.extract(videos, keypoints := work / "keypoints")
    right = 0
    for fold in range(3):
        unseen, folder = sorted(set(person.values()))[fold::3], work / str(fold)
        rows = [f"{v},{v.parent.name},{person[v]}" for v in videos if person[v] not in unseen]
        (labels := work / f"{fold}.csv").write_text("\n".join(["video,label,subject", *rows]))
        harbatch.build(keypoints, labels, folder / "set", test=0)
        harbatch.train(folder / "set", folder / "model")
        harbatch.label(keypoints, folder / "model", folder / "labels")
        lasting = {video: Counter({"": 0}) for video in videos}
        for row in pq.read_table(folder / "labels/segments").to_pylist():
            lasting[Path(row["uri"])][row["label"]] += row["end_s"] - row["start_s"]
        right += sum(
            lasting[v].most_common(1)[0][0] == v.parent.name for v in videos if person[v] in unseen
        )
    print(f"{right} of {len(videos)} videos are right: {right / len(videos):.1%}")


if __name__ == "__main__":
    main()
