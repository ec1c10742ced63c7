"""Turn a command's option groups into flags, and the flags back into groups."""

import dataclasses
import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import typer

from sclapa_cli import parallel
from sclapa_cli.commands import terminal
from sclapa_cli.errors import UsageError
from sclapa_cli.options import Option, Runtime, option, options_of

_METAVARS = {"int": "N", "float": "X", "Path": "FILE"}


@dataclasses.dataclass(frozen=True)
class _Verbosity:
    """General"""

    quiet: bool = option(False, "Print only warnings and errors.", short="-q")
    verbose: bool = option(False, "Print details, and the traceback of an error.", short="-v")


def groups_of(command: Callable[..., None]) -> dict[str, Any]:
    """The parameters of a command that are option groups, by name."""
    hints = typing.get_type_hints(command)
    return {name: hint for name, hint in hints.items() if dataclasses.is_dataclass(hint)}


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that Typer sees one flag for each field of its option groups."""
    groups = groups_of(command)
    hints = typing.get_type_hints(command, include_extras=True)
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=hints[name])
        for name, parameter in inspect.signature(command).parameters.items()
        if name not in groups
    ]
    for group in dict.fromkeys([*groups.values(), _Verbosity]):
        parameters += [_flag(declared, heading(group)) for declared in options_of(group)]

    def wrapper(**values: Any) -> None:
        verbosity = _collect(_Verbosity, values)
        terminal.set_up(quiet=verbosity.quiet, verbose=verbosity.verbose)
        collected = {name: _collect(group, values) for name, group in groups.items()}
        for group in collected.values():
            if isinstance(group, Runtime):
                parallel.use_threads(group.threads)
        command(**values, **collected)

    wrapper.__doc__ = command.__doc__
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def heading(group: Any) -> str:
    """The first line of a group's docstring titles its flags in the help."""
    return group.__doc__.splitlines()[0].rstrip(".")


def _flag(declared: Option, panel: str) -> inspect.Parameter:
    """Values arrive as text, for `Option.parse` to convert as it does for the config file."""
    names, help, default = [f"--{declared.key}"], declared.help, declared.default
    annotation: Any = str | None
    if declared.kind is bool:
        annotation = bool
        names[0] += f"/--no-{declared.key}" if default else ""
    elif declared.repeatable:
        annotation, default = list[str] | None, [str(item) for item in default or ()] or None
    elif default is not None:
        default = str(default)
    if declared.choices:
        help += f" One of: {', '.join(declared.choices)}."
    flag = typer.Option(
        *names,
        *filter(None, [declared.short]),
        help=help,
        metavar=None if declared.kind is bool else _METAVARS.get(declared.kind.__name__, "TEXT"),
        rich_help_panel=panel,
    )
    return inspect.Parameter(
        declared.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[annotation, flag],
    )


def _collect(group: Any, values: dict[str, Any]) -> Any:
    """Take a group's flags out of `values`."""
    fields = {}
    for declared in options_of(group):
        value = values.pop(declared.name)
        if value is not None and value != []:
            try:
                fields[declared.name] = declared.parse(value)
            except ValueError as error:
                raise UsageError(f"--{declared.key}: {error}.") from None
    return group(**fields)
