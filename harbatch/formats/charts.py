"""Training results as PNG pictures and as a TensorBoard log."""

import io
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

History = Sequence[Mapping[str, float]]
_MAX_NAMED_CLASSES = 60
_PLAIN_TEXT = {"text.parse_math": False}  # a class name may have dollar signs


def curves(histories: Mapping[str, History]) -> bytes:
    """Loss and accuracy by step, in a colour for each run: training solid, validation dashed."""
    figure = Figure((11, 4), layout="constrained")
    first = next(iter(histories.values()))[0]
    measures = [measure for measure in ("loss", "accuracy") if f"train_{measure}" in first]
    for axes, measure in zip(
        figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True
    ):
        for n, (run, history) in enumerate(histories.items()):
            for split, style in (("train", "-"), ("val", "--")):
                if (name := f"{split}_{measure}") in history[0]:
                    points = np.array([(point["step"], point[name]) for point in history])
                    axes.plot(*points.T, style, color=f"C{n}", label=f"{run} {split}".strip())
        axes.set(xlabel="step", title=measure)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return _png(figure)


def confusion(matrix: Sequence[Sequence[int]], classes: Sequence[str], title: str) -> bytes:
    counts, count = np.array(matrix), len(classes)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    with matplotlib.rc_context(_PLAIN_TEXT):  # type: ignore[arg-type]
        figure = Figure((min(18, 3 + 0.4 * count),) * 2, layout="constrained")
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set(xlabel="predicted", ylabel="true", title=title)
        if count <= _MAX_NAMED_CLASSES:
            names = [name if len(name) <= 24 else name[:23] + "…" for name in classes]
            axes.set_xticks(range(count), names, rotation=45, ha="right")
            axes.set_yticks(range(count), names)
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.6 else "black"
                axes.text(
                    column, row, counts[row, column], ha="center", va="center", color=colour, size=8
                )
        return _png(figure)


def _png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return buffer.getvalue()


def tensorboard(history: History) -> bytes:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    with tempfile.TemporaryDirectory() as folder:
        writer = RecordWriter(str(path := Path(folder, "events")))
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for point in history:
            values = [
                {"tag": k.replace("_", "/"), "simple_value": v}
                for k, v in point.items()
                if k != "step"
            ]
            writer.write(
                Event(step=int(point["step"]), summary={"value": values}).SerializeToString()
            )
        writer.close()
        return path.read_bytes()
