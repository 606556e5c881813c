"""One part of a pack on a worker: its network before training, and its file after."""

from functools import partial
from typing import Any

import cv2
import torch

from harbatch.formats.coco_reading import read_image
from harbatch.pose.topdown import stored, yolov3
from harbatch.pose.topdown.estimator import TopDown
from harbatch.pose.topdown.resnet import start_from_imagenet
from harbatch.pose.topdown.training import Course, DetectorLoop, EstimatorLoop
from harbatch.stages.learner import Learner


class PartLearner(Learner):
    def prepare(self, training: Any) -> tuple[DetectorLoop | EstimatorLoop, None]:
        settings, base = training.settings, training.base
        torch.manual_seed(settings.seed)
        torch.set_num_threads(self.threads)
        cv2.setNumThreads(1)
        read = partial(read_image, settings.images)
        course = Course(
            training.images, read, training.steps, settings.batch, settings.seed, self.threads
        )
        if training.part == "detector":
            detector = stored.detector(base) if base else yolov3.untrained(settings.backbone)
            if not base:
                start_from_imagenet(detector)
            return DetectorLoop(detector.to(self.device), course, settings.detect_size), None
        height, width = map(int, settings.crop_size.split("x"))
        model = (
            stored.estimator(base)
            if base
            else TopDown((width, height), not settings.no_transformer)
        )
        if not base:
            start_from_imagenet(model)
        return EstimatorLoop(model.to(self.device), course, not settings.no_hard_mining), None

    def conclude(
        self, training: Any, loop: Any, loaded: None
    ) -> tuple[bytes, list[dict[str, float]]]:
        return stored.to_bytes(loop.model), loop.history
