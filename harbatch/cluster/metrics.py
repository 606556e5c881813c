"""A run's figures as Ray metrics, which Prometheus sees as `ray_harbatch_NAME`."""

from functools import cache

from ray.util.metrics import Gauge

_MEANINGS = {
    "frames_per_second": "Frames extracted a second, since the run began",
    "video_hours_per_hour": "Hours of video extracted an hour, since the run began",
    "videos_done": "Videos that this run has finished",
    "videos_waiting": "Videos that this run has not finished",
    "videos_failed": "Videos that this run has found failed or partial",
    "tasks_waiting": "Tasks that wait for a worker",
    "workers_busy": "Actors that have a task",
    "workers_lost": "Actors that crashed, hung or lost their node",
}


@cache
def _gauge(name: str) -> Gauge:
    return Gauge(f"harbatch_{name}", _MEANINGS[name])


def report(**values: float) -> None:
    for name, value in values.items():
        _gauge(name).set(value)
