"""Measures the ranges with which rtm-s runs in int8, and writes them into the package.

python -m benchmarks.int8 COCO.json IMAGES

Each layer is then tried alone in int8, and those that change the outputs most are left in fp32.
"""

import sys

import cv2
import numpy as np
import openvino as ov
from openvino import opset13 as ops

from harbatch.formats.coco_reading import CocoPeople, read_image
from harbatch.pose import boxes, cutting, quantising, rtmpose, yolox
from harbatch.pose.detection import PADDING
from harbatch.pose.estimation import MARGIN
from harbatch.pose.openvino_runtime import OpenVinoNetwork, read
from harbatch.pose.packs import RTMPOSE_S, YOLOX_TINY

MAX_ERROR = 0.035  # of the outputs' spread, from one layer
TRIED_ON = 12


def worsened(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Video is often greyer, darker and blurrier than photographs."""
    small = cv2.resize(
        image, None, fx=(share := random.uniform(0.2, 1)), fy=share, interpolation=cv2.INTER_AREA
    )
    image = cv2.resize(small, image.shape[1::-1]).astype(np.float32)
    image += random.random() * (image.mean(2, keepdims=True) - image)
    return (image * random.uniform(0.4, 1.2)).clip(0, 255).astype(np.uint8)


def measure(graph: bytes, images: np.ndarray) -> dict[str, np.ndarray]:
    model = read(graph)
    model.reshape([1, *images.shape[1:]])
    # The first has only three channels, and those on pooled features cost nothing.
    layers = list(quantising.convolutions(model).items())[1:]
    layers = [(name, node) for name, node in layers if node.get_output_shape(0)[2] > 1]
    reductions, axes = (ops.reduce_min, ops.reduce_max, ops.reduce_mean), np.array([2, 3])
    watched = [reduce(node.input_value(0), axes) for _, node in layers for reduce in reductions]
    seen = iter(OpenVinoNetwork(ov.Model(watched, model.get_parameters()), 1)(images))
    ranges = {
        name: np.float16(
            [
                np.quantile(next(seen), 0.005, 0),
                np.quantile(next(seen), 0.995, 0),
                next(seen).mean(0),
            ]
        )
        for name, _ in layers
    }

    tried = images[:: len(images) // TRIED_ON]
    exact, kept = OpenVinoNetwork(read(graph), 1)(tried), {}
    for name, values in ranges.items():
        found = OpenVinoNetwork(quantising.quantise(read(graph), {name: values}), 1)(tried)
        error = max((a - b).std() / b.std() for a, b in zip(found, exact, strict=True))
        print(f"{name}: {error:.3f}", flush=True)
        if error <= MAX_ERROR:
            kept[name] = values
    print(f"{len(kept)} of {len(ranges)} layers are in int8")
    return kept


def main() -> None:
    random, wholes, crops = np.random.default_rng(0), [], []
    for image in CocoPeople(sys.argv[1]).images:
        frame = read_image(sys.argv[2], image)
        size = cutting.fitted(frame, (416, 416))[1]
        wholes += list(cutting.cut([frame], np.array([frame.bounds]), size, (416, 416), PADDING))
        regions = boxes.grown(image.boxes, MARGIN, 0.75)
        crops += list(cutting.cut([frame] * len(regions), regions, rtmpose.CROP_SIZE))
    quantising.RANGES.mkdir(exist_ok=True)
    for part, reader, images in ((RTMPOSE_S, rtmpose, crops), (YOLOX_TINY, yolox, wholes)):
        both = np.array([*images, *(worsened(image, random) for image in images)])
        ranges = measure(reader.read_graph(part.fetch()[0]).SerializeToString(), both)
        np.savez_compressed(quantising.ranges_file(part.files[0].sha256), **ranges)


if __name__ == "__main__":
    main()
