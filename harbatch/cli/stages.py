"""Makes a command from a settings model, so that no flag is declared twice."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from harbatch.settings import Settings, flag


def command(model: type[Settings], function: Callable[..., Any]) -> Callable[..., None]:
    def run(**values: Any) -> None:
        result = function(**values)
        typer.echo(result)
        raise typer.Exit(getattr(result, "exit_code", 0))

    # A stage's own settings come before those that it inherits.
    names = sorted(model.model_fields, key=lambda name: name not in model.__annotations__)
    positional = names[: model.arguments]
    parameters = [_parameter(name, model.model_fields[name], name in positional) for name in names]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = model.__doc__
    return run


def _parameter(name: str, field: FieldInfo, positional: bool) -> inspect.Parameter:
    # typer knows plain types; pydantic applies the rest of the annotation afterwards.
    kind: Any = _plain(field.annotation)
    if positional:
        info = typer.Argument(help=field.description, show_default=False)
    else:
        info = typer.Option(flag(name), help=field.description)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() else field.default,
        annotation=Annotated[kind, info],
    )


def _plain(kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _plain(arguments[0])
    if origin is list:
        return list[str]
    return _plain(arguments[0]) | None if type(None) in arguments else kind
