import io
import json
import pickle
import pickletools
import shutil
from collections import Counter

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from pycocotools.coco import COCO

import harbatch
from harbatch import UsageError
from harbatch.formats import mpose
from harbatch.skeleton import BODY25, COCO17, convert
from tests.support import media
from tests.support.outputs import cli, extraction, person, videos

CROSSING = [person("walk", x=100), person("stand", track=1, x=300, height=120)]


@pytest.fixture
def keypoints(tmp_path):
    people = {
        "/walk/v.mp4": CROSSING,
        "/wave/v.mp4": [person("wave", 1, 3.8)],
        "/wave/nobody.mp4": [],
    }
    return extraction(tmp_path / "keypoints", people)


@pytest.fixture
def dataset(keypoints, tmp_path):
    (tmp_path / "l.csv").write_text(
        "video,label,subject,track_id,split\nwalk/v,walk on,a_b,0,val\nwave/v,wave,a-b,0,test\n"
    )
    harbatch.build(keypoints, tmp_path / "l.csv", tmp_path / "set")
    return tmp_path / "set"


def published(folder, joints=25, dtype=np.float64, labels=(3, 19, 0)):
    folder.mkdir(parents=True)
    x = np.random.default_rng(0).uniform(1, 500, (3, 30, joints, 3)).astype(dtype)
    x[0, 21:] = 0
    for part, rows in (("test", slice(1)), ("train", slice(1, 3))):
        np.save(folder / f"X_{part}.npy", x[rows])
        np.save(folder / f"y_{part}.npy", np.array(labels)[rows])
    ids = [
        "kth_person25_wave2_557-90-110\ttest",
        "utkinect_s10_run_e01_18-3962-4222-0-29\ttrain",
        "isld_zeyu_box_6-30-59\ttrain",
    ]
    (folder / f"{folder.name}.txt").write_text("".join(f"{line}\n" for line in ids))
    return folder


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [("openpose", np.float64), ("posenet", np.float32), ("movenet", np.float64)],
)
def test_mpose_comes_back_byte_for_byte_from_the_published_archive(tmp_path, layout, dtype):
    source = published(tmp_path / "in" / layout / "2", len(mpose.LAYOUTS[layout].joints), dtype)
    archive = shutil.make_archive(tmp_path / layout, "zip", tmp_path / "in")
    card = harbatch.import_("mpose", archive, tmp_path / "set", split=2)
    clips = harbatch.read_clips(tmp_path / "set")
    assert (clips.label.tolist(), clips.length.tolist()) == (
        ["scratch-head", "run", "standing"],
        [21, 30, 30],
    )
    assert list(card.by_subject) == ["isld_zeyu", "kth_person25", "utkinect_s10"]
    harbatch.export("mpose", tmp_path / "set", tmp_path / "out")
    for name in (*mpose.ARRAYS, "2.txt"):
        assert (tmp_path / "out" / layout / "1" / name.replace("2", "1")).read_bytes() == (
            source / name
        ).read_bytes()


def test_bad_mpose_files_are_explained(tmp_path):
    source = published(tmp_path / "openpose/1", labels=(3, 20, 0))
    with pytest.raises(UsageError, match="has the label 20, but there are 20 class names"):
        harbatch.import_("mpose", source, tmp_path / "set")
    (tmp_path / "names.txt").write_text("\n".join(["Class", *map(str, range(21))]))
    assert (
        harbatch.import_(
            "mpose", source, tmp_path / "named", classes=tmp_path / "names.txt"
        ).classes[0]
        == "0"
    )
    np.save(source / "y_test.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(UsageError, match=r"y_test\.npy is not an array of numbers"):
        harbatch.import_("mpose", source, tmp_path / "set")


def test_a_built_dataset_survives_mpose_and_overwrites_nothing_foreign(dataset, tmp_path):
    for layout in ("openpose", "posenet"):
        assert (
            cli(
                "export", "mpose", dataset, "--layout", layout, "--out", tmp_path / "out"
            ).returncode
            == 0
        )
    card = harbatch.import_("mpose", tmp_path / "out/openpose/1", tmp_path / "back")
    assert (card.classes, len(card.by_subject)) == (["walk on", "wave"], 2)
    for before, after in (("val", "train"), ("test", "test")):
        ours, back = (
            harbatch.read_clips(dataset, before),
            harbatch.read_clips(tmp_path / "back", after),
        )
        assert np.array_equal(ours.keypoints, back.keypoints)
        assert np.array_equal(ours.length, back.length)
    assert np.load(tmp_path / "out/posenet/1/X_train.npy").shape == (4, 30, 17, 3)
    published(tmp_path / "home/openpose/1")
    with pytest.raises(UsageError, match="harbatch did not write it"):
        harbatch.export("mpose", dataset, tmp_path / "home")


def test_openpose_both_ways_with_tracking(keypoints, tmp_path):
    harbatch.export("openpose", keypoints, tmp_path / "out")
    counts = Counter(
        path.parent.name.split("-")[0] for path in tmp_path.glob("out/json/*/*_keypoints.json")
    )
    assert counts == {"v": 120 + 114, "nobody": 30}
    for n, path in enumerate(sorted(tmp_path.glob("out/json/*/*.json"))):
        frame = json.loads(path.read_text())
        path.write_text(
            json.dumps({"people": frame["people"][:: 1 if n % 3 or not n % 30 else -1]})
        )
    archive = shutil.make_archive(tmp_path / "json", "gztar", tmp_path / "out/json")
    with pytest.raises(UsageError, match="--fps is required"):
        harbatch.import_("openpose", archive, tmp_path / "back")
    assert harbatch.import_("openpose", archive, tmp_path / "back", fps=30).counts["tracks"] == 3
    name = next(name for name, row in videos(tmp_path / "back").items() if row["tracks"] == 2)
    tracks = harbatch.read_keypoints(tmp_path / "back", name).by_track().values()
    assert {t.keypoints.tobytes() for t in tracks} == {t.keypoints.tobytes() for t in CROSSING}


def test_a_second_export_drops_what_was_forgotten(keypoints, tmp_path):
    harbatch.export("mot", keypoints, tmp_path / "out")
    (tmp_path / "out/tracks/mine.txt").touch()
    harbatch.forget(keypoints, "wave/v.mp4")
    harbatch.export("mot", keypoints, tmp_path / "out")
    assert {path.name for path in tmp_path.glob("out/tracks/*")} == {
        "v.txt",
        "nobody.txt",
        "mine.txt",
    }
    extraction(keypoints, {"/mine.mp4": CROSSING})
    with pytest.raises(UsageError, match="harbatch did not write it"):
        harbatch.export("mot", keypoints, tmp_path / "out")


@pytest.mark.parametrize("joints", [17, 26, 133])
def test_alphapose(tmp_path, joints):
    body = convert(CROSSING[0].keypoints, BODY25, COCO17)
    extra = np.arange(17, joints)[:, None] * [1, 1, 0] + [0, 0, 0.5]
    entries = [
        {"image_id": f"cam1.mp4_{n}.jpg", "keypoints": np.r_[body[n], extra].ravel().tolist()}
        for n in range(2, 12)
    ]
    (tmp_path / "walk").mkdir()
    (tmp_path / "walk/alphapose-results.json").write_text(json.dumps(entries[::-1]))
    harbatch.import_("alphapose", tmp_path / "walk", tmp_path / "out", fps=10, size="640x480")
    people = harbatch.read_keypoints(tmp_path / "out", "walk.mp4")
    assert (people.time_s[0], set(people.track_id)) == (0.2, {0})
    assert np.array_equal(convert(people.keypoints, BODY25, COCO17), body[2:12])
    feet = people.keypoints[0, BODY25.indices("left_big_toe", "left_heel", "right_big_toe"), 0]
    assert feet.tolist() == {17: [0, 0, 0], 26: [20, 24, 21], 133: [17, 19, 20]}[joints]


def test_pyskl_pickle_has_the_documented_layout_and_loads_on_any_numpy(dataset, tmp_path):
    harbatch.export("pyskl", dataset, tmp_path / "out")
    data = (tmp_path / "out/annotations.pkl").read_bytes()
    pickletools.dis(data, listing := io.StringIO())
    assert "_core" not in listing.getvalue()
    loaded = pickle.loads(data)
    assert {name: len(ids) for name, ids in loaded["split"].items()} == {
        "train": 0,
        "val": 4,
        "test": 3,
    }
    last = loaded["annotations"][-1]
    assert (last["frame_dir"], last["label"], last["img_shape"]) == (
        loaded["split"]["test"][-1],
        1,
        (500, 1000),
    )
    assert (last["total_frames"], last["keypoint"].shape, last["keypoint_score"].shape) == (
        24,
        (1, 24, 17, 2),
        (1, 24, 17),
    )
    assert last["keypoint"].flags.writeable


def test_mot_counts_from_one_and_csv_is_flat(keypoints, tmp_path):
    people = harbatch.read_keypoints(keypoints, "walk/v")
    for name in ("mot", "csv"):
        assert (
            cli("export", name, keypoints, "--video", "walk/v", "--out", tmp_path / name).returncode
            == 0
        )
    mot = np.loadtxt(tmp_path / "mot/tracks/v.txt", delimiter=",")
    assert mot.shape == (240, 10)
    assert mot[:3, :2].tolist() == [[1, 1], [1, 2], [2, 1]]
    assert np.allclose(mot[:, 2:4] - 1 + mot[:, 4:6], people.box[:, 2:], atol=0.02)
    flat = pd.read_csv(tmp_path / "csv/keypoints.csv")
    assert set(flat["uri"]) == {"/walk/v.mp4"}
    assert np.allclose(flat["right_wrist_y"], people.keypoints[:, 4, 1])


def test_coco_has_the_frames_that_it_describes(tmp_path, walk, quick):
    harbatch.extract(media.write(tmp_path / "v.mp4", walk[:7]), tmp_path / "keypoints", **quick)
    harbatch.export("coco", tmp_path / "keypoints", tmp_path / "out", every=0.1)
    loaded, people = (
        COCO(tmp_path / "out/annotations.json"),
        harbatch.read_keypoints(tmp_path / "keypoints", "v"),
    )
    for image, frame in zip(loaded.imgs.values(), (0, 3, 6), strict=True):
        picture = cv2.imread(str(tmp_path / "out/images" / image["file_name"]))[..., ::-1]
        assert media.difference(picture, walk[frame]) < media.difference(picture, walk[frame + 1])
        (annotation,) = loaded.imgToAnns[image["id"]]
        assert annotation["keypoints"][15:18] == [*people.keypoints[frame, 5, :2], 2]


def test_the_torch_dataset_batches(dataset):
    joints, labels = next(
        iter(torch.utils.data.DataLoader(harbatch.ClipDataset(dataset, "test"), 8))
    )
    assert (joints.shape, labels.tolist()) == ((3, 30, 25, 3), [1, 1, 1])
