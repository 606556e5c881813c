import json
import threading
import time
from dataclasses import replace

import numpy as np
import onnxruntime
import psutil
import pytest
import torch
from scipy.special import softmax

import harbatch
from harbatch import HarbatchError, UsageError, tables
from harbatch.action import metrics
from harbatch.action.classifier import Classifier
from harbatch.action.muon import orthogonal
from harbatch.action.spec import ModelSpec
from harbatch.action.training import Trainer
from harbatch.cluster import session
from harbatch.skeleton import BODY25
from harbatch.stages import learner
from harbatch.stages.stored_model import StoredModel
from harbatch.stages.train import data
from harbatch.storage.folder import Folder
from tests.support.outputs import cli, extraction, person


def dataset(
    folder, actions=("squat", "walk", "wave"), change=lambda track: track, subjects=5, **settings
):
    for action in actions:
        people = {
            f"/{action}/p{n}.mp4": [change(person(action.lower(), seed=n, height=150 + 20 * n))]
            for n in range(subjects)
        }
        extraction(folder / "keypoints", people)
    harbatch.build(
        folder / "keypoints", "folders", folder / "set", subject_pattern=r"p\d+(?=\.)", **settings
    )
    return folder / "set"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("clips"))


@pytest.fixture(scope="module")
def model(clips):
    return harbatch.train(clips, clips.parent / "model", epochs=60).out


def weights(out):
    return StoredModel.read(str(out)).sha256


def test_results_are_written_and_eval_agrees(clips, model, tmp_path):
    stored = json.loads((clips.parent / "model/metrics.json").read_text())["test"]
    assert (stored["balanced_accuracy"], stored["confusion"]) == (1, (4 * np.eye(3)).tolist())
    done = cli("eval", model, clips, "--out", tmp_path)
    assert "accuracy 100.0%" in done.stdout
    assert (
        json.loads((tmp_path / "metrics.json").read_text())["test"]["per_class"]
        == stored["per_class"]
    )
    for picture in (clips.parent / "model/curves.png", tmp_path / "confusion.png"):
        assert picture.read_bytes().startswith(b"\x89PNG")
    (events,) = clips.parent.glob("model/tensorboard/events.out.tfevents.*")
    assert events.read_bytes().count(b"val/accuracy") == 20
    assert StoredModel.read(model).spec.temperature != 1


def test_scores_by_hand():
    found = metrics.scores(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), np.full(4, 0.95), "abc")
    assert [
        found[k] for k in ("accuracy", "balanced_accuracy", "calibration_error")
    ] == pytest.approx([0.75, 5 / 6, 0.2])
    assert found["per_class"]["b"] == {"clips": 1, "precision": 0.5, "recall": 1}
    assert found["per_class"]["c"] == {"clips": 0, "precision": None, "recall": None}


def test_calibration_recovers_a_known_temperature():
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (3000, 4))
    labels = (softmax(logits / 2, axis=1).cumsum(1) > random.random((3000, 1))).argmax(1)
    assert metrics.temperature(logits, labels) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    "settings", [{}, {"recipe": "paper", "arch": "convact"}, {"memory": 0.0006}]
)
def test_resuming_gives_the_same_weights(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(tables, "ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(learner, "CHECKPOINT_INTERVAL_S", 0)
    clips, steps, real = dataset(tmp_path), [], Trainer.train_step
    harbatch.train(clips, tmp_path / "whole", epochs=12, **settings)

    def interrupted(self, step):
        steps.append(step)
        if len(steps) == 8:
            raise KeyboardInterrupt
        return real(self, step)

    monkeypatch.setattr(Trainer, "train_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        harbatch.train(clips, tmp_path / "resumed", epochs=12, **settings)
    harbatch.train(clips, tmp_path / "resumed", epochs=12, **settings)
    assert steps[8] > 5
    assert weights(tmp_path / "resumed") == weights(tmp_path / "whole")
    assert not list(tmp_path.glob("resumed/_work/checkpoints/*"))


def test_clips_that_do_not_fit_are_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "ROW_GROUP_BYTES", 1)
    sizes, real = [], data._packed
    monkeypatch.setattr(
        data, "_packed", lambda clips, device: sizes.append(len(clips)) or real(clips, device)
    )
    found = harbatch.train(
        dataset(tmp_path, subjects=12), tmp_path / "model", epochs=40, memory=0.002
    )
    assert max(sizes[:-1]) <= 48 < sum(sizes[:-1]) / 3  # the last are examples for `unknown`
    assert found.metrics["test"]["accuracy"] > 0.9
    held_out = harbatch.read_clips(tmp_path / "set", "test").keypoints
    assert StoredModel.read(found.out).load("cpu").judge(held_out)[1].max() < 1


def test_waist_up_unbalanced_and_without_validation(tmp_path):
    def waist_up(track):
        track.keypoints[:, [8, *range(9, 15), *range(19, 25)]] = 0
        return track

    extraction(
        tmp_path / "keypoints",
        {f"/stand/p{n}.mp4": [waist_up(person(end_s=100, seed=n))] for n in range(2)},
    )
    found = harbatch.train(
        dataset(tmp_path, ["wave"], waist_up, subjects=2), tmp_path / "model", epochs=20
    )
    assert found.metrics["test"]["balanced_accuracy"] == 1
    assert "not calibrated" in str(found)


def test_fine_tuning_keeps_what_was_learnt(model, tmp_path):
    new = dataset(tmp_path, ("wave", "stand", "squat"))
    done = cli("train", new, "--from", model, "--epochs", 2, "--out", tmp_path / "model")
    assert done.returncode == 0, done.stderr
    found = harbatch.eval(tmp_path / "model", new).metrics["per_class"]
    assert list(found) == ["squat", "stand", "wave"]
    assert found["squat"]["recall"] == found["wave"]["recall"] == 1
    with pytest.raises(UsageError, match="--size is base"):
        harbatch.train(new, tmp_path / "other", from_=model, size="base")


def test_datasets_unite_by_name_and_one_extractor_is_noted(clips, tmp_path):
    harbatch.export("mpose", dataset(tmp_path, ("Wave", "stand")), tmp_path, layout="posenet")
    harbatch.import_("mpose", tmp_path / "posenet/1", tmp_path / "other", fps=30)
    found = harbatch.train([clips, tmp_path / "other"], tmp_path / "model", epochs=1)
    counts = {name: row["clips"] for name, row in found.metrics["test"]["per_class"].items()}
    assert counts == {"squat": 4, "walk": 4, "wave": 8, "stand": 4}
    assert "'stand' comes from posenet alone" in str(found)
    assert "'wave'" not in str(found)

    harbatch.train(clips, tmp_path / "paper", recipe="paper", epochs=1)
    with pytest.raises(UsageError, match="has the skeleton coco17, but the model needs body25"):
        harbatch.eval(tmp_path / "paper", tmp_path / "other")


def test_unusable_data_is_explained(clips, tmp_path):
    with pytest.raises(UsageError, match="expected two or more"):
        harbatch.train(dataset(tmp_path / "one", ["wave"]), tmp_path / "a")
    with pytest.raises(UsageError, match="30 frames at 10 a second"):
        harbatch.train([clips, dataset(tmp_path / "slow", fps=10)], tmp_path / "b")
    for settings, message in (
        ({"folds": 9}, "only 4 subjects"),
        ({"recipe": "paper", "memory": 1e-4}, "give --memory"),
    ):
        with pytest.raises(UsageError, match=message):
            harbatch.train(clips, tmp_path / "b", **settings)
    broken = dataset(
        tmp_path / "nan",
        change=lambda t: replace(t, keypoints=t.keypoints * np.float32([np.nan, 1, 1])),
    )
    with pytest.raises(HarbatchError, match="The loss is nan"):
        harbatch.train(broken, tmp_path / "c", epochs=1)


@pytest.mark.parametrize("settings", [{}, {"recipe": "paper", "arch": "convact", "size": "small"}])
def test_onnx_takes_raw_keypoints(clips, tmp_path, settings):
    harbatch.train(clips, tmp_path / "model", epochs=3, **settings)
    harbatch.export("onnx", tmp_path / "model", tmp_path / "onnx")
    keypoints = harbatch.read_clips(clips).keypoints[::9].copy()
    keypoints[0, 20:] = keypoints[1, :, 8:] = 0
    runtime = onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx")
    expected = StoredModel.read(str(tmp_path / "model")).load("cpu").judge(keypoints)[0]
    assert np.allclose(runtime.run(None, {"keypoints": keypoints})[0], expected, atol=1e-4)
    assert json.loads(runtime.get_modelmeta().custom_metadata_map["harbatch.joints"]) == list(
        BODY25.joints
    )


@pytest.fixture(scope="module")
def ray():
    with session.connected(None, 2):
        yield


def test_two_workers_match_one_although_one_is_killed(ray, clips, model, tmp_path):
    killed, addresses = [], []

    def kill_a_worker():
        deadline = time.monotonic() + 180
        while (
            not list(tmp_path.glob("_work/checkpoints/*.safetensors"))
            and time.monotonic() < deadline
        ):
            time.sleep(0.05)
        found = [
            p
            for p in psutil.Process().children(recursive=True)
            if "RayTrainWorker" in "".join(p.cmdline())
        ]
        killed.extend(found)
        addresses.extend(
            c.laddr.ip for p in found for c in p.net_connections() if c.status == "LISTEN"
        )
        found[-1].kill()

    (killer := threading.Thread(target=kill_a_worker)).start()
    shared = harbatch.train(clips, tmp_path, epochs=100, workers=2)
    killer.join()
    assert len(killed) == 2
    assert {ip.removeprefix("::ffff:") for ip in addresses} == {"127.0.0.1"}
    assert shared.metrics["test"]["accuracy"] == harbatch.eval(model, clips).metrics["accuracy"]
    assert [point["step"] for point in shared.metrics["history"]] == list(range(10, 201, 10))


def test_seeds_and_folds_run_side_by_side(ray, clips, tmp_path):
    found = harbatch.train(clips, tmp_path / "many", epochs=25, seeds=2, folds=2)
    assert [len(found.metrics[name]["accuracy"]) for name in ("seeds", "folds")] == [2, 2]
    assert found.metrics["folds"]["mean"] > 0.8
    assert json.loads((tmp_path / "many/run.json").read_text())["used"][0]["workers"] == 2


@pytest.mark.gpu
def test_training_on_cuda(clips, tmp_path):
    assert (
        harbatch.train(clips, tmp_path, epochs=60, device="cuda").metrics["test"]["accuracy"] == 1
    )


def test_a_model_from_before_frames_were_paired_still_opens(tmp_path):
    spec = ModelSpec(["a", "b"], "coco17", 25, 30, "micro", "rtm-s", {}, frames_per_token=1)
    StoredModel.of(Classifier(spec)).write(Folder(str(tmp_path)))
    stored = json.loads((tmp_path / "model.json").read_text())
    del stored["frames_per_token"]
    (tmp_path / "model.json").write_text(json.dumps(stored))
    assert StoredModel.read(str(tmp_path)).load("cpu").network.positions.shape == (31, 64)
    assert "frames_per_token" not in repr(spec)  # or all the labels made with it would be redone


def test_muon_makes_updates_nearly_orthogonal():
    matrices = torch.randn(3, 64, 16, generator=torch.manual_seed(0)) * torch.logspace(-1, 0, 16)
    assert (torch.linalg.svdvals(orthogonal(matrices)) - 1).abs().max() < 0.35
