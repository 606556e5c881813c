"""The `harbatch` command."""

import json
import logging
import signal
import sys
from typing import Annotated, NoReturn

import typer

from harbatch import api, settings
from harbatch.cli import cluster
from harbatch.cli.stages import command
from harbatch.errors import HarbatchError
from harbatch.version import VERSION

# Help is plain text: importing rich would add half as much again to its time.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("extract")(command(settings.ExtractSettings, api.extract))
app.command("build")(command(settings.BuildSettings, api.build))
app.command("train")(command(settings.TrainSettings, api.train))
app.command("eval")(command(settings.EvalSettings, api.eval))
app.command("label")(command(settings.LabelSettings, api.label))
app.command("render")(command(settings.RenderSettings, api.render))
app.command("report")(command(settings.ReportSettings, api.report))
app.command("import")(command(settings.ImportSettings, api.import_))
app.command("export")(command(settings.ExportSettings, api.export))
app.command("submit")(command(settings.SubmitSettings, cluster.submit))
app.command("doctor")(command(settings.DoctorSettings, api.doctor))
app.add_typer(cluster.jobs, name="jobs")
pose = typer.Typer(no_args_is_help=True, help="Score and train pose models.")
pose.command("eval")(command(settings.PoseEvalSettings, api.pose_eval))
pose.command("train")(command(settings.PoseTrainSettings, api.pose_train))
app.add_typer(pose, name="pose")

Out = Annotated[str, typer.Argument(help="An output folder.", show_default=False)]


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Show it.")] = False) -> None:
    """Raw video in; keypoints, an action model and timed labels for each person out."""
    if version:
        typer.echo(VERSION)
        raise typer.Exit


@app.command()
def run(
    job: Annotated[str, typer.Argument(help="A YAML job file.", show_default=False)],
    address: Annotated[str | None, typer.Option(help="The Ray cluster for every stage.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check it, and estimate its time and size.")
    ] = False,
) -> None:
    """Run the stages of a job file in order, continuing where it stopped."""
    typer.echo(result := api.run(job, address=address, dry_run=dry_run))
    raise typer.Exit(result.exit_code)


@app.command()
def status(
    out: Out, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Show progress, throughput and failures, during a run or after it."""
    result = api.status(out)
    typer.echo(json.dumps(result.as_dict(), indent=2) if as_json else result)


@app.command()
def forget(
    out: Out,
    videos: Annotated[
        list[str], typer.Argument(help="Paths, unambiguous tails of paths, or video ids.")
    ],
) -> None:
    """Erase videos' rows from an output, and keep those videos out of later runs."""
    typer.echo(api.forget(out, videos))


@app.command()
def models(
    fetch: Annotated[
        list[str] | None, typer.Argument(help="Packs to download now.", metavar="[PACK]...")
    ] = None,
) -> None:
    """List the model packs, or fetch some ahead of a run."""
    from harbatch import downloads
    from harbatch.stages import packs

    for name in fetch or []:
        packs.open_pack(name).fetch()
    for name, state, summary in packs.listing():
        typer.echo(f"{name:10}{state:13}{summary}")
    typer.echo(f"Cache: {downloads.cache_folder()}")


@app.command()
def demo(
    out: Annotated[str, typer.Option(help="The local folder for everything.")] = "harbatch-demo",
) -> None:
    """Run all four stages on a little real footage, and draw the result."""
    from harbatch.demo import run_demo

    run_demo(out, typer.echo)


def _stop(number: int, _frame: object) -> NoReturn:
    typer.echo("\nStopping. Finished work is kept: run the same command to continue.", err=True)
    sys.exit(128 + number)


def main() -> None:
    log = logging.getLogger("harbatch")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        app()
    except (HarbatchError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
