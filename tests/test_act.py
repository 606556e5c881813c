"""Faithfulness to the paper and its authors' code."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import numpy_helper

import harbatch
from harbatch import UsageError
from harbatch.action.model import ActionTransformer, add_with_dropout
from harbatch.action.paper_features import PaperFeatures
from harbatch.action.recipes import Paper
from harbatch.action.spec import SIZES
from harbatch.formats import keras_act
from harbatch.skeleton import SKELETONS
from harbatch.stages.stored_model import StoredModel
from tests.support.outputs import extraction, person, rows


def published(name):
    path = Path(os.environ.get("HARBATCH_MODELS", ""), name)
    if not path.is_file():
        pytest.skip(f"needs {name} in HARBATCH_MODELS")
    return path


def test_parameter_counts():
    counts = [
        sum(p.numel() for p in ActionTransformer(size, 30, 52, 20).parameters())
        for size in SIZES.values()
    ]
    assert counts == [227_156, 1_040_404, 2_740_052, 4_902_164]


def test_dropout_keeps_the_mean():
    dropped = add_with_dropout(torch.zeros(512, 512), torch.ones(512, 512), 0.3)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_the_papers_schedule():
    recipe = Paper(clips=1000, width=64)
    assert (recipe.batch, recipe.steps) == (512, 700)
    rates = [recipe.rate(step) for step in (105, 210, 560, 561)]
    assert rates == pytest.approx([1 / 16 / 210**0.5, 1 / 8 / 210**0.5, 1 / 8 / 560**0.5, 1e-4])
    assert recipe.decay(105) * recipe.rate(105) == pytest.approx(1e-4)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """MPOSE2021's own client. It is GPL, and pins old libraries, so it is not a dependency."""
    folder = tmp_path_factory.mktemp("client")
    packages = ["mpose==1.2", "importlib_resources==6.5.2"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, *packages],
        check=True,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        from mpose import MPOSE

        yield MPOSE


@pytest.mark.parametrize(
    ("layout", "skeleton", "merged", "points"),
    [
        ("openpose", "body25", True, 13),
        ("openpose", "body25", False, 23),
        ("posenet", "coco17", True, 13),
        ("posenet", "coco17", False, 17),
    ],
)
def test_features_equal_the_clients(
    client, tmp_path, monkeypatch, layout, skeleton, merged, points
):
    people = {
        f"/{a}/{n}.mp4": [person(a, 0, 1.8, seed=n)] for a in ("wave", "walk") for n in range(3)
    }
    for (track,) in people.values():
        track.keypoints[:, 19:] = track.keypoints[:, 9:15] + np.array([3, 5, 0])
        track.keypoints[np.random.default_rng(0).random(track.keypoints.shape[:2]) < 0.15] = 0
    harbatch.build(extraction(tmp_path / "keypoints", people), "folders", tmp_path / "set")
    harbatch.export("mpose", tmp_path / "set", tmp_path / ".mpose", layout=layout)
    (tmp_path / f".mpose/{layout}.zip").touch()  # or it would download the original
    monkeypatch.setenv("HOME", str(tmp_path))
    data = client(layout, verbose=False)
    ours = PaperFeatures(SKELETONS[skeleton], merged)(torch.tensor(data.X_train))
    data.add_velocities()
    if merged:
        data.reduce_keypoints()
    data.scale_and_center()
    data.remove_confidence()
    data.flatten_features()
    assert ours.shape[1:] == (30, 4 * points)
    assert np.allclose(ours, data.X_train, atol=1e-4, rtol=1e-4)


def test_logits_equal_those_of_a_published_model():
    path = published("act_micro_mpose_openpose.onnx")
    stored = {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}

    def find(pattern):
        return [stored[name] for name in stored if re.search(pattern, name)]

    def dense(n):
        return find(f"dense_{n}/(Tensordot|MatMul)/ReadV") + find(f"dense_{n}/BiasAdd/ReadV")

    arrays = [*dense(78), find("Repeat/ExpandDims:0")[0][0], *find("embedding_lookup")]
    for layer in range(4):
        arrays += [array for n in range(6) for array in dense(54 + 6 * layer + n)]
        for norm in (16 + 2 * layer, 17 + 2 * layer):
            arrays += find(f"_{norm}/batchnorm/mul/ReadV") + find(f"_{norm}/batchnorm/ReadV")
    weights, _ = keras_act.from_arrays([*arrays, *dense(79), *dense(80)])
    network = ActionTransformer(SIZES["micro"], 30, 52, 20).eval()
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    features = PaperFeatures(SKELETONS["body25"], True)(
        torch.tensor(person("walk").keypoints).unflatten(0, (4, 30))
    )
    features = torch.cat([features, torch.randn(8, 30, 52, generator=torch.manual_seed(0))])
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"input_3": features.numpy()})
    assert np.abs(network(features).detach().numpy() - expected).max() < 1e-4


def test_a_published_checkpoint_labels_keypoints(tmp_path):
    path = published("act_micro_mpose_openpose_keras.h5")
    with pytest.raises(UsageError, match=r"Give --fps.* and --models"):
        harbatch.import_("act", path, tmp_path / "model")
    spec = harbatch.import_("act", path, tmp_path / "model", fps=25, models="rtm-s").spec
    assert (spec.size, spec.features, spec.skeleton, spec.classes[7]) == (
        "micro",
        "paper-13",
        "body25",
        "walk",
    )
    harbatch.label(
        extraction(tmp_path / "keypoints", {"/v.mp4": [person()]}),
        tmp_path / "model",
        tmp_path / "out",
    )
    assert {row["label"] for row in rows(tmp_path / "out", "segments")["v.mp4"]} <= {
        *spec.classes,
        "unknown",
    }


@pytest.mark.parametrize(
    ("size", "features", "convolutional"), [("small", 68, False), ("micro", 92, True)]
)
def test_checkpoints_of_other_shapes_are_recognised(tmp_path, size, features, convolutional):
    weights = ActionTransformer(SIZES[size], 30, features, 20, convolutional).state_dict()
    tokens = {name: weights.pop(name) for name in ("class_token", "positions")}
    ordered = list(weights.items())
    ordered[2 + 2 * convolutional : 2 + 2 * convolutional] = tokens.items()
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.attrs["layer_names"] = ["all"]
        file.create_group("all").attrs["weight_names"] = [name for name, _ in ordered]
        for name, value in ordered:
            axes = (2, 3, 1, 0) if value.ndim == 4 else None
            file["all"][name] = (
                value.numpy().transpose(axes) if name.endswith("weight") else value.numpy()
            )
    (tmp_path / "m.h5").write_bytes(buffer.getvalue())
    spec = harbatch.import_(
        "act", tmp_path / "m.h5", tmp_path / "model", fps=25, models="rtm-s"
    ).spec
    assert (spec.size, spec.arch == "convact", spec.skeleton == "body25") == (
        size,
        convolutional,
        features == 92,
    )
    loaded = StoredModel.read(str(tmp_path / "model")).load("cpu").network.state_dict()
    assert all(torch.equal(loaded[name], value) for name, value in ordered)
    (tmp_path / "m.h5").write_text("not HDF5")
    with pytest.raises(UsageError, match="not a Keras"):
        harbatch.import_("act", tmp_path / "m.h5", tmp_path / "other", fps=25, models="rtm-s")
