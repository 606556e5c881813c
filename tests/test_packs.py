"""The papers' systems through `extract`, `pose eval` and `pose train`."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

import harbatch
from harbatch import UsageError
from harbatch.formats.coco_reading import CocoPeople
from harbatch.pose import boxes
from harbatch.pose.topdown.training import EstimatorLoop
from harbatch.stages import learner, packs
from tests.support import media
from tests.support.outputs import cli, rows

TINY = {"detect_size": 96, "crop_size": "128x96", "batch": 2, "steps": 3}


@pytest.fixture(scope="module")
def coco(tmp_path_factory, walk, quick):
    """Four pictures of the walker, labelled by the default pack."""
    folder = tmp_path_factory.mktemp("coco")
    video = media.write(folder / "v.mp4", [picture[:, 180:436] for picture in walk[4:16]])
    harbatch.extract(video, folder / "keypoints", **quick)
    harbatch.export("coco", folder / "keypoints", folder, every=0.1)
    return folder / "annotations.json", folder / "images"


def brought(pattern):
    found = sorted(Path(os.environ.get("HARBATCH_MODELS", "")).glob(pattern))
    return found or pytest.skip(f"needs {pattern} in HARBATCH_MODELS")


@pytest.mark.parametrize("name", ["openpose", "posenet", "movenet", "yolo-fastest"])
def test_each_system_follows_the_walker(rtm, coco, tmp_path, name):
    for path in brought(f"{name}*"):
        shutil.copy(path, tmp_path)
    pack, video = name if name in packs.NAMES else tmp_path, coco[1].parent / "v.mp4"
    harbatch.extract(video, tmp_path / "out", models=pack, detect_size=384, workers=0)
    found, expected = (
        harbatch.read_keypoints(out, "v") for out in (tmp_path / "out", video.parent / "keypoints")
    )
    assert found.track_id.tolist() == [0] * 12
    apart = np.linalg.norm(found.keypoints[:, :2, :2] - expected.keypoints[:, :2, :2], axis=-1)
    assert np.median(apart) < 10  # the nose and neck, which cannot swap sides


def test_eval_scores_and_writes_results_that_coco_loads(coco, quick, tmp_path):
    flags = ["--images", coco[1], "--out", tmp_path / "r.json", "--models", quick["models"]]
    done = cli("pose", "eval", coco[0], *flags, "--detect-size", quick["detect_size"])
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.splitlines()[1].split()[2]) > 0.9  # AP at 0.5
    assert len(COCO(coco[0]).loadRes(str(tmp_path / "r.json")).anns) >= 4

    # Another tool's spelling: joints in another order, and only what is essential.
    file = json.loads(coco[0].read_text())
    file["categories"][0]["keypoints"] = [
        n.title().replace("_", "") for n in file["categories"][0]["keypoints"][::-1]
    ]
    file["categories"].append({"id": 0, "name": "person"})
    for person in file["annotations"]:
        person["keypoints"] = np.reshape(person["keypoints"], (17, 3))[::-1].ravel().tolist()
        del person["area"], person["num_keypoints"], person["iscrowd"], person["id"]
    (tmp_path / "other.json").write_text(json.dumps(file), "utf-16")
    settings = {"models": quick["models"], "detect_size": quick["detect_size"]}
    scores = harbatch.pose_eval(tmp_path / "other.json", coco[1], tmp_path / "r.json", **settings)
    assert str(scores).splitlines()[:3] == done.stdout.splitlines()[:3]
    with pytest.raises(UsageError, match="harbatch did not write it"):
        harbatch.pose_eval(*coco, tmp_path / "other.json", **settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.pop("images"), "at images, field required"),
        (lambda file: file["annotations"][0].update(bbox=[1]), "expected x, y, width"),
        (lambda file: file["annotations"][0].update(keypoints=[1] * 9), "9 keypoint values"),
        (lambda file: file["annotations"][0].update(image_id=99), "image 99"),
        (lambda file: file["annotations"].clear(), "no labelled person"),
        (lambda file: file["images"][2].update(file_name="gone.jpg"), r"no image .*gone\.jpg"),
        (
            lambda file: file["categories"][0].update(keypoints=["nose", *"abcdefghijklmnop"]),
            "expected COCO's",
        ),
        (lambda file: file["images"][3].update(width=7), "has the size"),
    ],
)
def test_wrong_annotations_are_explained_before_any_work(coco, tmp_path, change, message):
    change(file := json.loads(coco[0].read_text()))
    (tmp_path / "wrong.json").write_text(json.dumps(file))
    with pytest.raises(UsageError, match=message):
        harbatch.pose_train(tmp_path / "wrong.json", coco[1], tmp_path / "pack", **TINY)
    assert not (tmp_path / "pack").exists()


def test_a_trained_pack_resumes_exactly_and_runs(coco, tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "CHECKPOINT_INTERVAL_S", 0)
    harbatch.pose_train(*coco, tmp_path / "whole", **TINY)
    steps, real = [], EstimatorLoop.train_step

    def interrupted(self, step):
        steps.append(step)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return real(self, step)

    monkeypatch.setattr(EstimatorLoop, "train_step", interrupted)
    pack, video = tmp_path / "pack", coco[1].parent / "v.mp4"
    with pytest.raises(KeyboardInterrupt):
        harbatch.pose_train(*coco, pack, **TINY)
    with pytest.raises(UsageError, match="not finished"):
        harbatch.extract(video, tmp_path / "out", models=pack)
    harbatch.pose_train(*coco, pack, **TINY)
    assert steps == [1, 2, 3, 3]
    for name in (packs.DETECTOR, packs.ESTIMATOR):
        assert (pack / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()

    assert harbatch.extract(video, tmp_path / "out", models=pack, workers=0).exit_code == 0
    assert list(rows(tmp_path / "out")) == ["v.mp4"]
    (pack / packs.ESTIMATOR).unlink()
    with pytest.raises(UsageError, match="has other weights"):
        harbatch.extract(video, tmp_path / "out", models=pack)


def test_darknet_weights_can_be_trained_on(coco, tmp_path):
    for path in brought("yolo-fastest*"):
        shutil.copy(path, tmp_path)
    settings = TINY | {"part": "detector", "from_": tmp_path, "detect_size": 256}
    trained = harbatch.pose_train(*coco, tmp_path / "pack", **settings)
    assert trained.metrics["detector"][0]["train_loss"] < 30  # an untrained one starts far higher
    next(tmp_path.glob("*.weights")).chmod(0o644)
    next(tmp_path.glob("*.weights")).write_bytes(bytes(100))
    with pytest.raises(UsageError, match=r"weights are \d+ numbers; expected"):
        harbatch.pose_eval(*coco, tmp_path / "r.json", models=tmp_path)


def test_a_person_with_joints_and_no_box_gets_one(coco, tmp_path):
    file = json.loads(coco[0].read_text())
    file["annotations"][0] |= {"bbox": [], "area": None}
    (tmp_path / "bare.json").write_text(json.dumps(file))
    found, expected = (
        CocoPeople(str(p)).images[0].boxes for p in (tmp_path / "bare.json", coco[0])
    )
    assert boxes.overlaps(found, expected).item() > 0.6


def test_wrong_weights_are_named_and_do_not_block_the_output(rtm, coco, tmp_path):
    video, out = coco[1].parent / "v.mp4", tmp_path / "out"
    (pack := tmp_path / "pack").mkdir()
    shutil.copyfile(brought("posenet*")[0], pack / "movenet.tflite")
    (pack / "lite-model.tflite").touch()
    with pytest.raises(UsageError, match=r"lite-model\.tflite is a network of no known kind"):
        harbatch.extract(video, out, models=pack, workers=0)
    (pack / "lite-model.tflite").unlink()
    with pytest.raises(UsageError, match=r"movenet\.tflite is another kind of network"):
        harbatch.extract(video, out, models=pack, workers=0)
    shutil.copyfile(brought("movenet*")[0], pack / "movenet.tflite")
    assert harbatch.extract(video, out, models=pack, workers=0).exit_code == 0
