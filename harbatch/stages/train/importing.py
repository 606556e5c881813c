"""Makes a harbatch model of one of the AcT authors' checkpoints."""

from dataclasses import dataclass

import torch

from harbatch.action.classifier import Classifier
from harbatch.action.spec import SIZES, ModelSpec
from harbatch.errors import UsageError
from harbatch.formats import keras_act, mpose
from harbatch.settings import ImportSettings
from harbatch.stages.stored_model import METRICS, SPEC, WEIGHTS, StoredModel, keep_aside
from harbatch.storage import sheets
from harbatch.storage.runs import running

# By the number of features: the kind, and the layout where that number tells it.
_FEATURES = {52: ("paper-13", None), 92: ("paper-all", "openpose"), 68: ("paper-all", "posenet")}


@dataclass(frozen=True)
class ImportedModel:
    out: str
    spec: ModelSpec
    note: str

    def __str__(self) -> str:
        spec = self.spec
        return (
            f"{spec.arch}-{spec.size}, {len(spec.classes)} classes, "
            f"{spec.skeleton}{self.note}\nModel: {self.out}"
        )


def import_act(uri: str, classes: list[str], settings: ImportSettings) -> ImportedModel:
    if settings.fps is None or settings.models is None:
        raise UsageError(
            "A Keras checkpoint does not say what it was trained on. Give --fps, the rate of its "
            "training videos (25 for MPOSE2021), and --models, the pack to extract with (rtm-s)."
        )
    weights, layers = keras_act.read(uri, sheets.read_bytes(uri))
    (width, inputs), outputs = weights["embed.weight"].shape, len(weights["classify.bias"])
    inputs //= len(weights.get("blend.bias", [0]))
    size = next((name for name, s in SIZES.items() if (s.width, s.layers) == (width, layers)), None)
    if size is None or inputs not in _FEATURES:
        raise UsageError(
            f"{uri} has {layers} layers of width {width} on {inputs} features; expected one of the "
            "paper's four sizes, on 52, 68 or 92."
        )
    if outputs != len(classes):
        raise UsageError(
            f"{uri} has {outputs} classes, but there are {len(classes)} names. Give --classes."
        )
    features, known = _FEATURES[inputs]
    spec = ModelSpec(
        classes,
        mpose.LAYOUTS[known or settings.layout or "openpose"].name,
        settings.fps,
        len(weights["positions"]) - 1,
        size,
        settings.models,
        {},
        "convact" if "blend.bias" in weights else "act",
        features,
    )
    model = Classifier(spec)
    try:
        model.network.load_state_dict(
            {name: torch.from_numpy(array) for name, array in weights.items()}
        )
    except RuntimeError:
        raise UsageError(f"The weights in {uri} do not have the shapes of AcT-{size}.") from None
    stored = StoredModel.of(model)
    with running(
        settings.out, "train", settings, {"format": "act"}, (WEIGHTS, SPEC, METRICS)
    ) as run:
        if not run.is_up_to_date(inputs := f"{stored.sha256} {spec}"):
            keep_aside(run.folder, (WEIGHTS, SPEC))
            run.begin(inputs=inputs, weights={WEIGHTS: stored.sha256})
            stored.write(run.folder)
    is_assumed = not (known or settings.layout)
    note = "\n  Note: it is taken to have learnt from OpenPose. If not, give --layout." * is_assumed
    return ImportedModel(run.folder.uri, spec, note)
