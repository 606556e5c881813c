"""Scores predicted segments against true ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

OVERLAPS = (0.1, 0.25, 0.5)
NONE = ""  # the label of background, of `unknown`, and of time that has no row


class Span(NamedTuple):
    label: str
    start_s: float
    end_s: float
    track_id: int | None  # None in the truth: anyone


@dataclass
class Tally:
    seconds: float = 0
    frames: Counter[str] = field(default_factory=Counter)
    matches: Counter[float] = field(default_factory=Counter)
    by_class: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(
        self, truth: Sequence[Span], predicted: Sequence[Span], duration_s: float, fps: float
    ) -> None:
        """One video. If its truth names a person in every row, other people are not judged."""
        if None not in (tracks := {span.track_id for span in truth}):
            predicted = [span for span in predicted if span.track_id in tracks]
        self.seconds += duration_s
        for span in truth:
            self.frames["all"] += round((span.end_s - span.start_s) * fps)
            self.frames["right"] += round(_seconds_right(span, predicted) * fps)
        events, claims = ([s for s in spans if s.label != NONE] for spans in (truth, predicted))
        for label in {span.label for span in [*events, *claims]}:
            self._add_class(
                label, *([s for s in spans if s.label == label] for spans in (events, claims))
            )

    def _add_class(self, label: str, events: list[Span], claims: list[Span]) -> None:
        pairs = _overlapping(events, claims)
        self.by_class[label].update(
            events=len(events),
            found=len({event for _, event, _ in pairs}),
            segments=len(claims),
            false_alarms=len(claims) - len({claim for _, _, claim in pairs}),
        )
        used_events, used_claims = set(), set()
        for overlap, event, claim in sorted(pairs, reverse=True):
            if event not in used_events and claim not in used_claims:
                used_events.add(event)
                used_claims.add(claim)
                self.matches.update(least for least in OVERLAPS if overlap >= least)

    def result(self) -> dict[str, Any]:
        both = sum(row["events"] + row["segments"] for row in self.by_class.values())
        hours = self.seconds / 3600
        return {
            "hours": hours,
            "frame_accuracy": self.frames["right"] / max(self.frames["all"], 1),
            "f1": {str(least): 2 * self.matches[least] / max(both, 1) for least in OVERLAPS},
            "per_class": {
                name: {**row, "false_alarms_per_hour": row["false_alarms"] / hours}
                for name, row in sorted(self.by_class.items())
            },
        }


def _overlapping(events: list[Span], claims: list[Span]) -> list[tuple[float, int, int]]:
    """Intersection over union, and both positions, of each pair that shares a person and time."""
    starts, ends, tracks = np.array([claim[1:] for claim in claims], float).reshape(-1, 3).T
    pairs = []
    for n, event in enumerate(events):
        shared = np.minimum(ends, event.end_s) - np.maximum(starts, event.start_s)
        overlaps = shared / (np.maximum(ends, event.end_s) - np.minimum(starts, event.start_s))
        fits = (shared > 0) & (event.track_id is None or tracks == event.track_id)
        pairs += [(float(overlaps[m]), n, int(m)) for m in np.flatnonzero(fits)]
    return pairs


def _seconds_right(truth: Span, predicted: Sequence[Span]) -> float:
    """How long someone has the true label; or for background, how long nobody has any other."""
    covered, reached = 0.0, truth.start_s
    for start_s, end_s in sorted(
        (span.start_s, min(span.end_s, truth.end_s))
        for span in predicted
        if span.end_s > truth.start_s
        and span.start_s < truth.end_s
        and truth.track_id in (None, span.track_id)
        and (span.label == truth.label if truth.label != NONE else span.label != NONE)
    ):
        covered += max(0, end_s - max(start_s, reached))
        reached = max(reached, end_s)
    return covered if truth.label != NONE else truth.end_s - truth.start_s - covered
