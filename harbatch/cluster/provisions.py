"""What a node must have before it works: sight of the run's local paths, and the weights."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import ray

from harbatch import downloads
from harbatch.cluster import capacity
from harbatch.cluster.events import Needs
from harbatch.errors import UsageError


@dataclass(frozen=True)
class Provisions:
    paths: dict[str, str] = field(default_factory=dict)  # a file that proves each one is seen
    weights: dict[downloads.Download, Any] = field(default_factory=dict)  # in the object store

    def problem(self) -> str | None:
        unseen = [path for path, proof in self.paths.items() if not os.path.exists(proof)]
        if not unseen:
            return None
        return (
            f"The node {ray.util.get_node_ip_address()} cannot see the local path {unseen[0]}. "
            "Use s3://, or a folder that every node mounts at the same place."
        )

    def take(self) -> None:
        """On a worker's node, which may have joined late, and may have no internet."""
        if problem := self.problem():
            raise UsageError(problem)
        for file, stored in self.weights.items():
            downloads.keep(file, partial(ray.get, stored))  # type: ignore[arg-type]


@contextmanager
def provided(needs: Needs) -> Iterator[Provisions]:
    """Refuses local paths that some node of the cluster cannot see."""
    with ExitStack() as stack:
        reads, paths = {path: path for path in _local(needs.reads)}, {}
        for out in _local(needs.writes):
            # Another node may have a folder of the same name, so only a new file is proof.
            folder = next(p for p in (Path(out), *Path(out).parents) if p.is_dir())
            proof = tempfile.NamedTemporaryFile(dir=folder, prefix=".harbatch-")  # noqa: SIM115
            paths[out] = stack.enter_context(proof).name
        for problem in capacity.on_nodes(
            capacity.alive() if reads | paths else [], _problem, reads | paths
        ):
            raise UsageError(problem)
        found = zip(needs.weights, downloads.fetch(*needs.weights), strict=True)
        # A later node is asked only about `out`: an input may rightly go during a long run.
        yield Provisions(paths, {file: ray.put(path.read_bytes()) for file, path in found})


def _local(uris: Sequence[str]) -> list[str]:
    return [uri for uri in uris if "://" not in uri]


def _problem(paths: dict[str, str]) -> str | None:
    return Provisions(paths).problem()
