"""Training steps of the detector and of the estimator, with the paper's optimiser."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harbatch.learning import Loop
from harbatch.pose.topdown import examples, yolov3
from harbatch.pose.topdown.darknet import Darknet
from harbatch.pose.topdown.estimator import Learning, TopDown
from harbatch.pose.topdown.examples import Labelled
from harbatch.video.frame import Frame

RATE = 5e-4
HALVE_AFTER_EXAMPLES = 3_600_000
PARALLEL_FROM = 1 / 3  # of the steps: until then, the frozen network has nothing to teach
MAX_CHECK_EVERY = 200
_STEPS_AHEAD = 2


@dataclass(frozen=True)
class Course:
    images: Sequence[Labelled]
    read: Callable[[Labelled], Frame]
    steps: int
    batch: int
    seed: int
    threads: int


class _PoseLoop(Loop):
    def __init__(self, network: nn.Module, course: Course) -> None:
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        adam = torch.optim.Adam(network.parameters(), RATE)
        check_every = min(MAX_CHECK_EVERY, -(-course.steps // 20))
        super().__init__(network, [adam], course.steps, check_every, course.seed)
        self._course, self._readers = course, ThreadPoolExecutor(2 * course.threads)
        self._coming: dict[int, list[Future[Any]]] = {}

    @abstractmethod
    def _example(self, random: np.random.Generator) -> tuple[np.ndarray, ...]: ...

    @abstractmethod
    def _loss(self, step: int, images: Tensor, *truths: Sequence[np.ndarray]) -> Tensor: ...

    def _learn(self, step: int) -> Tensor:
        batch = self._course.batch
        # A run too short to reach the paper's halvings has three of its own, in its second half.
        by_paper = (step - 1) * batch * self._workers // HALVE_AFTER_EXAMPLES
        is_short = self.steps * batch * self._workers <= HALVE_AFTER_EXAMPLES
        halvings = max(0, 8 * (step - 1) // self.steps - 4) if is_short else by_paper
        self._optimisers[0].param_groups[0]["lr"] = RATE / 2**halvings
        for later in range(step, min(step + _STEPS_AHEAD, self.steps) + 1):
            if later not in self._coming:
                randoms = np.random.default_rng([self._seed, later, self._rank]).spawn(batch)
                self._coming[later] = [self._readers.submit(self._example, r) for r in randoms]
        images, *truths = zip(*(made.result() for made in self._coming.pop(step)), strict=True)
        loss = self._loss(step, self._tensor(images), *truths)
        (loss / batch).backward()
        return torch.stack([loss.detach(), loss.new_tensor(batch)])

    def _tensor(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(self._device)


class DetectorLoop(_PoseLoop):
    def __init__(self, model: Darknet, course: Course, size_px: int) -> None:
        super().__init__(model, course)
        self.model, self._size_px = model, size_px

    def _example(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        image = self._course.images[int(random.integers(len(self._course.images)))]
        return examples.for_detector(self._course.read(image), image, self._size_px, random)

    def _loss(self, step: int, images: Tensor, *truths: Sequence[np.ndarray]) -> Tensor:
        return yolov3.loss(self._network(images), self.model.heads, self._size_px, *truths)


class EstimatorLoop(_PoseLoop):
    def __init__(self, model: TopDown, course: Course, hard_mining: bool) -> None:
        super().__init__(Learning(model, hard_mining), course)
        self.model = model
        self._people = [
            (image, n)
            for image in course.images
            for n in np.flatnonzero(image.joints[..., 2].any(1))
        ]

    def _example(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        image, person = self._people[random.integers(len(self._people))]
        frame = self._course.read(image)
        return examples.for_estimator(frame, image, int(person), self.model.size, random)

    def _loss(self, step: int, images: Tensor, *truths: Sequence[np.ndarray]) -> Tensor:
        joints, centred = (self._tensor(arrays).float() for arrays in truths)
        return self._network(images, joints, centred, step > PARALLEL_FROM * self.steps)
