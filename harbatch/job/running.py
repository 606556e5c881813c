"""Runs a job's stages."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from harbatch.job import loading, probing
from harbatch.progress import log


@dataclass(frozen=True)
class JobSummary:
    stages: dict[str, Any]

    @property
    def exit_code(self) -> int:
        return max(getattr(result, "exit_code", 0) for result in self.stages.values())

    def __str__(self) -> str:
        return "\n\n".join(f"{name}:\n{result}" for name, result in self.stages.items())


def run(uri: str, address: str | None, functions: Mapping[str, Callable[..., Any]]) -> JobSummary:
    """`functions` has each stage's, by name."""
    stages, results = loading.load(uri, address), {}
    probing.probe(stages)
    with ExitStack() as stack:
        if address:
            from harbatch.cluster import provisions, session

            stack.enter_context(session.connected(address, 0))
            with provisions.provided(probing.needs(stages)):
                pass
        for name, chosen in stages.items():
            log.info("Stage: %s", name)
            results[name] = functions[name](**chosen.model_dump(exclude_unset=True))
    return JobSummary(results)
