"""Footage of two drawn people who walk about, for machines that can fetch none."""

import cv2
import numpy as np

_SKIN, _HAIR = (224, 172, 140), (50, 30, 20)
_CLOTHES = [((200, 40, 40), (30, 40, 90)), ((40, 150, 70), (70, 60, 50))]


def _draw(picture, x, time_s, shirt, trousers):
    unit = 0.7 * len(picture)

    def at(across, up):
        return round(x + across * unit), round(0.88 * len(picture) - up * unit)

    def limb(a, b, colour, width):
        cv2.line(picture, at(*a), at(*b), colour, max(1, round(width * unit)), cv2.LINE_AA)

    for side in (-1, 1):
        swing = side * np.sin(5 * time_s)
        hip, knee = (side * 0.05, 0.5), (side * 0.07, 0.28 + 0.02 * swing)
        ankle = (side * 0.08, 0.05 + 0.03 * swing)
        shoulder, elbow = (side * 0.11, 0.79), (side * 0.17, 0.63)
        wrist = (side * 0.22 + 0.04 * swing, 0.5 + 0.04 * swing)
        limb(hip, knee, trousers, 0.095)
        limb(knee, ankle, trousers, 0.07)
        limb(ankle, (ankle[0] + side * 0.04, ankle[1] - 0.02), _HAIR, 0.05)
        limb(elbow, wrist, _SKIN, 0.045)
        limb(shoulder, elbow, shirt, 0.06)
    limb((0, 0.8), (0, 0.88), _SKIN, 0.05)
    corners = [at(-0.12, 0.82), at(0.12, 0.82), at(0.095, 0.5), at(-0.095, 0.5)]
    cv2.fillConvexPoly(picture, np.array(corners), shirt, cv2.LINE_AA)
    limb((0, 0.94), (0, 0.945), _HAIR, 0.115)
    limb((0, 0.9), (0, 0.92), _SKIN, 0.1)
    for side in (-0.02, 0.02):
        limb((side, 0.925), (side, 0.925), _HAIR, 0.012)
    limb((-0.012, 0.88), (0.012, 0.88), (150, 60, 60), 0.007)


def pictures(count, size=(1280, 720), fps=30):
    """RGB."""
    grain = np.random.default_rng(0).integers(150, 215, (18, 32, 3), np.uint8)
    wall = cv2.resize(grain, size, interpolation=cv2.INTER_CUBIC)
    for n in range(count):
        picture = wall.copy()
        for person, clothes in enumerate(_CLOTHES):
            x = size[0] * (0.3 + 0.4 * person + 0.08 * np.sin(n / fps + 2 * person))
            _draw(picture, x, n / fps + person, *clothes)
        yield picture
