"""What commands share: sectioned help, and the rule against overwriting."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from pcac_plugin.cli import pipes

Function = TypeVar("Function", bound=Callable[..., Any])
Decorator = Callable[[Function], Function]

force_option = click.option("-f", "--force", is_flag=True, help="Replace outputs that exist.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")


class SectionOption(click.Option):
    """An option that the help lists under a heading."""

    def __init__(self, *names: Any, section: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.section = section


class SectionedCommand(click.Command):
    """A command whose help groups its options."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def option(section: str, *names: str, **settings: Any) -> Decorator:
    """`click.option`, under a heading of the help."""
    return click.option(*names, cls=SectionOption, section=section, **settings)


def stacked(*decorators: Decorator) -> Decorator:
    """Several decorators as one."""

    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def check_output(path: str | os.PathLike[str], force: bool, *inputs: str | os.PathLike[str]) -> None:
    """Raise, before any work is done, if writing `path` would replace an input, or any file without `force`."""
    from pcac_plugin.runtime.atomic import refuse_same_file

    if pipes.is_standard_output(os.fspath(path)):
        return
    for source in inputs:
        refuse_same_file(source, path)
    if os.path.isfile(path) and not force:
        raise FileExistsError(errno.EEXIST, "The output exists", os.fspath(path))
