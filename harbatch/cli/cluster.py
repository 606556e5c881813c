"""The commands that talk to a cluster's Jobs API."""

import signal
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from harbatch import api

if TYPE_CHECKING:
    from harbatch.cluster.jobs import Job

jobs = typer.Typer(no_args_is_help=True, help="List, follow and stop submitted jobs.")
Address = Annotated[str, typer.Option(help="The cluster's dashboard, as http://HOST:8265.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="As `submit` or `jobs list` gave it.")]


def submit(no_wait: bool, **settings: Any) -> "Job | str":
    job = api.submit(**settings, no_wait=True)
    if no_wait:
        return job.id
    typer.echo(f"Submitted {job.id}.", err=True)
    return _follow(job.id, settings["address"])


def _follow(name: str, address: str) -> "Job":
    cluster = api.jobs(address)

    def leave(number: int, _frame: object) -> NoReturn:
        typer.echo(f"\nLeaving the log. {cluster.way_back(name)}", err=True)
        sys.exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, leave)
    return cluster.follow(name, partial(typer.echo, nl=False))


@jobs.command("list")
def list_(address: Address) -> None:
    """Show harbatch's jobs on a cluster, oldest first."""
    typer.echo("\n".join(map(str, api.jobs(address).all())) or "There are no jobs.")


@jobs.command()
def logs(name: Id, address: Address) -> None:
    """Follow a job's log to its end, and exit as the job does."""
    typer.echo(job := _follow(name, address))
    raise typer.Exit(job.exit_code)


@jobs.command()
def stop(name: Id, address: Address) -> None:
    """Stop a job. Submitting it again continues it."""
    typer.echo(api.jobs(address).stop(name))
