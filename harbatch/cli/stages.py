"""Makes a command from a settings model, so that no flag is declared twice."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from harbatch.settings import Compute, Settings, flag


def command(model: type[Settings], function: Callable[..., Any]) -> Callable[..., None]:
    def run(**values: Any) -> None:
        result = function(**values)
        typer.echo(result)
        raise typer.Exit(getattr(result, "exit_code", 0))

    # A stage's own settings come before those that it inherits.
    names = sorted(model.model_fields, key=lambda name: name not in model.__annotations__)
    parameters = [_parameter(name, model.model_fields[name], name == names[0]) for name in names]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = model.__doc__
    return run


def _parameter(name: str, field: FieldInfo, positional: bool) -> inspect.Parameter:
    kind: Any = list[str] if typing.get_origin(field.annotation) is list else field.annotation
    if positional:
        info = typer.Argument(help=field.description, show_default=False)
    else:
        panel = "Compute" if name in Compute.model_fields else None
        info = typer.Option(flag(name), help=field.description, rich_help_panel=panel)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() else field.default,
        annotation=Annotated[kind, info],
    )
