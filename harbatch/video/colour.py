"""From a video's Y, U and V samples to the 8-bit RGB that the networks were trained on."""

from functools import cache

import cv2
import numpy as np

# FFmpeg's numbers for colour spaces, with each one's weights of red and blue in luma.
_BT601 = (0.299, 0.114)
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_PQ, _HLG = 16, 18
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


@cache
def yuv_matrix(colorspace: int, full_range: bool, bits: int) -> np.ndarray:
    """The (3, 4) affine map from samples to RGB in 0..255."""
    red, blue = _LUMA_WEIGHTS.get(colorspace, _BT601)
    green = 1 - red - blue
    matrix = np.array(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    )
    if not full_range:
        matrix *= [255 / 219, 255 / 224, 255 / 224]
    offset = -matrix @ [0 if full_range else 16, 128, 128]
    return np.c_[matrix / 2 ** (bits - 8), offset].astype(np.float32)


def is_hdr(transfer: int) -> bool:
    return transfer in (_PQ, _HLG)


def to_standard_range(rgb: np.ndarray, transfer: int) -> np.ndarray:
    """Tone-map HDR, which otherwise looks grey and flat. Other pictures pass through."""
    if not is_hdr(transfer):
        return rgb
    light = np.maximum(cv2.transform(cv2.LUT(rgb, _linear_light(transfer)), _BT2020_TO_BT709), 0)
    # Reinhard's curve, scaled so that mid-grey stays put and highlights roll off.
    shown = np.minimum(1.2 * light / (1 + light), 1)
    return cv2.convertScaleAbs(cv2.pow(shown, 1 / 2.4), alpha=255)


@cache
def _linear_light(transfer: int) -> np.ndarray:
    """Light for each 8-bit code by ITU-R BT.2100, where 1 is the 203-nit white of BT.2408."""
    code = np.linspace(0, 1, 256)
    if transfer == _PQ:
        power = code ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        bright = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(code <= 0.5, code**2 / 3, bright) ** 1.2
    return (nits / 203).astype(np.float32)
