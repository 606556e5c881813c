"""Training throughput beside Keras, and the two recipes beside each other, on the same cores.

python -m benchmarks.training [--keras PYTHON_WITH_TENSORFLOW] [DATASET...]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import harbatch
from harbatch.cluster.pool import cores
from harbatch.settings import TrainSettings
from harbatch.stages.train import planning
from harbatch.stages.train.worker import TrialWorker
from tests.support import outputs

STEPS = 20


def throughput(folder: Path) -> float:
    """Clips a second for AcT-micro at batch 512, from raw keypoints through the paper's recipe."""
    people = {f"/{n}/v.mp4": [outputs.person("walk", 0, 700, seed=n)] for n in range(20)}
    harbatch.build(outputs.extraction(folder / "keypoints", people), "folders", folder / "set")
    trial = planning.plan(
        TrainSettings.checked(datasets=folder / "set", out=folder, recipe="paper")
    )
    trainer, _ = TrialWorker("cpu", cores()).prepare(trial)
    trainer.train_step(1)
    started = time.perf_counter()
    clips = sum(trainer.train_step(step)[2].item() for step in range(2, 2 + STEPS))
    return clips / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*")
    parser.add_argument("--keras")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours = throughput(Path(folder))
        print(f"harbatch: {ours:,.0f} clips/s", flush=True)
        if arguments.keras:
            command = [arguments.keras, "-P", Path(__file__).with_name("keras_act.py")]
            theirs = float(subprocess.run(command, capture_output=True, check=True).stdout)
            print(f"Keras: {theirs:,.0f} clips/s, so harbatch is {ours / theirs:.2f}x", flush=True)
        for n, dataset in enumerate(arguments.datasets):

            def train(name: str, n: int = n, dataset: str = dataset, **settings: object) -> dict:
                started = time.perf_counter()
                metrics = harbatch.train(dataset, f"{folder}/{name}{n}", **settings).metrics
                seconds = time.perf_counter() - started
                print(
                    f"{dataset}, {name}: {metrics['test']['accuracy']:.1%} in {seconds:.1f} s",
                    flush=True,
                )
                return {**metrics, "seconds": seconds}

            paper, auto = train("paper", recipe="paper"), train("auto")
            # The same schedule, shortened to a little under a fifth of the paper's time.
            steps = auto["steps"] * 0.18 * paper["seconds"] / auto["seconds"]
            clips = len(harbatch.read_clips(dataset, "train"))
            train("auto, shortened", epochs=max(1, int(steps / -(-clips // auto["batch"]))))


if __name__ == "__main__":
    main()
