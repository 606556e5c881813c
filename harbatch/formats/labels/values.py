"""Cells as people type them. Each parser raises `ValueError` with what it expected."""

import re

_SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validate", "validation", "dev"),
    "test": ("test", "testing"),
}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?"
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,6}):(\d\d?(?:\.\d+)?)")
_UNITS = re.compile(
    rf"(?:({_NUMBER})h)?(?:({_NUMBER})m(?:in)?)?(?:({_NUMBER})(?:s|secs?|seconds?)?)?"
)


def seconds(text: str) -> float:
    """12.5, 12,5, 12.5 s, 1m30s, mm:ss or hh:mm:ss.ms."""
    plain = re.sub(r"\s", "", text.lower()) if not re.search(r"\d +\d{1,2}\b", text) else text
    if re.fullmatch(r"\d{1,3}((,\d{3})+\.|(\.\d{3})+,)\d+[a-z]*", plain):
        plain = re.sub(r"[.,](?=.*[.,])", "", plain)
    plain = plain.replace(",", ".")
    if found := _CLOCK.fullmatch(plain):
        hours, minutes, rest = (float(part or 0) for part in found.groups())
        if rest < 60 and (minutes < 60 or found[1] is None):
            return 3600 * hours + 60 * minutes + rest
    elif 0 < len(plain) < 40 and (found := _UNITS.fullmatch(plain)):
        hours, minutes, rest = (float(part or 0) for part in found.groups())
        return 3600 * hours + 60 * minutes + rest
    raise ValueError(f"the time is {text!r}; expected seconds from 0, mm:ss or hh:mm:ss.ms")


def whole_number(text: str, what: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,9})(?:[.,]0{1,2})?", text)):
        raise ValueError(f"the {what} is {text!r}; expected a whole number from 0")
    return int(found[1])


def split(text: str) -> str:
    for name, spellings in _SPLITS.items():
        if text.lower() in spellings:
            return name
    raise ValueError(f"the split is {text!r}; expected train, val or test")


def box(cells: list[str]) -> tuple[float, ...]:
    numbers = [cell for cell in cells if re.fullmatch(r"-?\d*[.,]?\d+", cell)]
    x1, y1, x2, y2 = (
        [float(n.replace(",", ".")) for n in numbers] if len(numbers) == 4 else [0.0] * 4
    )
    if not (-0.5 < x1 < x2 < 1.5 and -0.5 < y1 < y2 < 1.5):
        raise ValueError(f"the box is {', '.join(cells)}; expected x1, y1, x2, y2 from 0 to 1")
    return x1, y1, x2, y2
