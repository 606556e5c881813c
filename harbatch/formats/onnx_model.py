"""A model as one ONNX graph that includes its features, so that it takes raw keypoints."""

import io
import json
import warnings

import onnx
import torch

from harbatch.action.classifier import Classifier
from harbatch.skeleton import SKELETONS


def write(model: Classifier) -> bytes:
    spec, joints = model.spec, SKELETONS[model.spec.skeleton].joints
    with warnings.catch_warnings(action="ignore"):  # about the exporter that needs no onnxscript
        torch.onnx.export(
            model.eval(),
            (torch.ones(2, spec.length, len(joints), 3),),
            buffer := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["keypoints"],
            output_names=["probabilities"],
            dynamic_axes={"keypoints": {0: "clips"}, "probabilities": {0: "clips"}},
            opset_version=17,
            dynamo=False,
        )
    graph = onnx.load_from_string(buffer.getvalue())
    facts = {"classes": spec.classes, "joints": joints, "fps": spec.fps}
    onnx.helper.set_model_props(graph, {f"harbatch.{k}": json.dumps(v) for k, v in facts.items()})
    return graph.SerializeToString()
