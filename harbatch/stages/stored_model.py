"""A model's files. Nothing is pickled, so opening one runs no code."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from harbatch import tables
from harbatch.action.spec import ModelSpec
from harbatch.errors import UsageError
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.runs import RUN

if TYPE_CHECKING:
    from harbatch.action.classifier import Classifier

WEIGHTS, SPEC, METRICS = "model.safetensors", "model.json", "metrics.json"
TRAINED_ON = "trained_on.json"  # the ids and fingerprints of its training videos


@dataclass(frozen=True)
class StoredModel:
    """Read without torch, which only the workers need."""

    spec: ModelSpec
    weights: bytes
    sha256: str

    @classmethod
    def read(cls, uri: str) -> "StoredModel":
        folder = Folder(uri)
        spec = folder.read_json(SPEC)
        if not isinstance(spec, dict) or "sha256" not in spec or not files.stat(folder / WEIGHTS):
            raise UsageError(
                f"{folder.uri} lacks harbatch's {SPEC} or {WEIGHTS}; expected an output folder of "
                "`harbatch train`."
            )
        tables.check_format(spec.pop("format", None), folder / SPEC)
        weights, sha256 = files.read_bytes(folder / WEIGHTS), spec.pop("sha256")
        if hashlib.sha256(weights).hexdigest() != sha256:
            raise UsageError(
                f"{folder / WEIGHTS} is damaged, or is not the one that {SPEC} describes."
            )
        return cls(ModelSpec(**spec), weights, sha256)

    @classmethod
    def of(cls, model: "Classifier") -> "StoredModel":
        import safetensors.torch

        weights = safetensors.torch.save(model.state_dict())
        return cls(model.spec, weights, hashlib.sha256(weights).hexdigest())

    def write(self, folder: Folder) -> None:
        folder.write_bytes(WEIGHTS, self.weights)
        folder.write_json(
            SPEC, {"format": tables.FORMAT, **asdict(self.spec), "sha256": self.sha256}
        )

    def load(self, device: str) -> "Classifier":
        import safetensors.torch

        from harbatch.action.classifier import Classifier

        model = Classifier(self.spec)
        model.load_state_dict(safetensors.torch.load(self.weights))
        return model.to(device).eval()


def keep_aside(folder: Folder, names: Iterable[str]) -> None:
    """Copies a model that is about to be replaced to `earlier/`, named by its weights."""
    if spec := folder.read_json(SPEC):
        aside = f"earlier/{spec['sha256'][:12]}"
        if not files.stat(folder / f"{aside}/{SPEC}"):
            for name in (RUN, *set(names) - {SPEC}, SPEC):  # the last marks it whole
                if entry := files.stat(folder / name):
                    folder.write_bytes(f"{aside}/{name}", files.read_bytes(entry.uri))
