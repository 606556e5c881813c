"""The AcT comparison by its authors' protocol: mean and deviation over splits and seeds.

    python -m benchmarks.paper --openpose SPLIT... --posenet SPLIT... --out DIR

Each SPLIT is a dataset: MPOSE2021 through `harbatch import mpose`, or any other. Trainings run in
parallel on Ray, and a second run resumes them. It writes `table.md` and `curves.png`.
"""

import argparse
from dataclasses import replace

from harbatch.formats import charts
from harbatch.settings import Compute, TrainSettings
from harbatch.stages.train import driver, planning
from harbatch.storage.folder import Folder
from harbatch.storage.runs import digest

VARIANTS = {
    "AcT, OpenPose 23": ("openpose", {"skeleton": "body25", "points": "all"}),
    "AcT, OpenPose 13": ("openpose", {"skeleton": "body25"}),
    "AcT, PoseNet 17": ("posenet", {"skeleton": "coco17", "points": "all"}),
    "AcT, PoseNet 13": ("posenet", {"skeleton": "coco17"}),
    "ConvAcT, OpenPose 13": ("openpose", {"skeleton": "body25", "arch": "convact"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--openpose", nargs="+", required=True)
    parser.add_argument("--posenet", nargs="+", required=True)
    parser.add_argument("--out", required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=350)
    parser.add_argument("--address")
    arguments = parser.parse_args()
    out, names, trials = Folder(arguments.out), [], []
    for name, (extractor, variant) in VARIANTS.items():
        for dataset in getattr(arguments, extractor):
            for seed in range(arguments.seeds):
                settings = TrainSettings.checked(
                    datasets=dataset,
                    out=out.uri,
                    recipe="paper",
                    seed=seed,
                    epochs=arguments.epochs,
                    **variant,
                )
                trial = planning.plan(settings)
                key = digest([settings, trial.data.cards[0].files])
                trials.append(replace(trial, checkpoint=f"checkpoints/{key}.safetensors"))
                names.append(name)
    results, _ = driver.run_trials(trials, Compute(address=arguments.address))

    lines, histories = ["| Model | Accuracy | Balanced accuracy | Runs |", "|---|---|---|---|"], {}
    for variant in VARIANTS:
        runs = [
            result.metrics for name, result in zip(names, results, strict=True) if name == variant
        ]
        spreads = (
            driver.spread([run["test"][key] for run in runs])
            for key in ("accuracy", "balanced_accuracy")
        )
        cells = ["{mean:.1%} ± {deviation:.1%}".format(**spread) for spread in spreads]
        lines.append(f"| {variant} | {' | '.join(cells)} | {len(runs)} |")
        epochs = zip(*(run["history"] for run in runs), strict=True)
        histories[variant] = [
            {k: sum(p[k] for p in points) / len(runs) for k in points[0]} for points in epochs
        ]
    out.write_bytes("table.md", "\n".join([*lines, ""]).encode())
    out.write_bytes("curves.png", charts.curves(histories))
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
