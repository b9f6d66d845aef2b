"""Run conversions for a command: check the outputs, show progress, and print what became of each file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, pipes, summaries

_TEXT = (".csv", ".pts", ".txt", ".xyz", ".xyzn", ".xyzrgb")


class Runner:
    """Holds the flags that every converting command has. The others are `keywords` of the API."""

    def __init__(self, force: bool, quiet: bool, scheduler: str | None = None, **settings: Any) -> None:
        self.force, self.quiet, self._scheduler = force, quiet, scheduler
        self.keywords = flags.given(settings)

    def convert(self, name: str, source: Any, output: str, to: str | None = None, **extra: Any) -> None:
        """Write one file. `name` stands for the source in messages, and `to` is the format of a nameless stream."""
        inputs = source.values() if isinstance(source, dict) else source if isinstance(source, list) else [name]
        common.check_output(output, self.force, *inputs)
        if to not in _TEXT:
            pipes.refuse_terminal(output)
        with (
            console.naming(name, output, *inputs),
            pipes.writing(output) as target,
            self._executor() as executor,
            console.progress_bar(os.path.basename(name), "", quiet=self.quiet) as progress,
        ):
            progress(0, None)
            keywords: dict[str, Any] = self.keywords | extra | {"to": to, "progress": progress, "make_folders": True}
            if isinstance(source, dict):
                outcome = pcac.pack_frames(source, target, **keywords)
            else:
                outcome = pcac.convert(source, target, executor=executor, **keywords)
            line = None if self.quiet else summaries.of_file(outcome, self.keywords, name, output, to)
        if line:
            console.say(line, err=pipes.is_standard_output(output))
        self._mention_topics(outcome, name)

    def convert_many(
        self,
        pairs: list[tuple[str, str]],
        sequences: Sequence[tuple[Any, str, str | None]] = (),
        is_note: Callable[[str], bool] = lambda path: False,
    ) -> None:
        """Write a file for each of `pairs`, and a folder for each source, folder and format of `sequences`."""
        totals = summaries.Totals()
        with (
            self._executor() as executor,
            console.progress_bar("all", "files", quiet=self.quiet or not pairs) as count_files,
            console.progress_bar("this file", "", quiet=self.quiet) as progress,
        ):
            count_files(0, len(pairs))
            keywords: dict[str, Any] = self.keywords | {"overwrite": self.force, "progress": progress}
            for done, outcome in enumerate(pcac.convert_many(pairs, executor=executor, **keywords), 1):
                count_files(done, len(pairs))
                if isinstance(outcome.error, pcac.PcacError) and is_note(outcome.source):
                    console.say(summaries.of_note(outcome.source), err=True)
                    totals.passed_over += 1
                else:
                    self._report([outcome], totals)
            for source, folder, to in sequences:
                self._report(_unpacked(source, folder, keywords | {"to": to}), totals)
        if not self.quiet:
            console.say(totals.line(self.keywords))
        if totals.failed or 0 < totals.passed_over == len(pairs):
            raise click.exceptions.Exit(1)

    def mention_sidecars(self, left: Sequence[str], err: bool = False) -> None:
        if left and not self.quiet:
            console.say(summaries.of_sidecars(left), err=err)

    def _mention_topics(self, outcome: pcac.Conversion, name: str) -> None:
        """Even --quiet does not hide that the output is no full copy of a recording."""
        if outcome.other_topics:
            console.say(summaries.of_topics(name, outcome.other_topics), err=True)

    def _report(self, outcomes: Iterable[pcac.Conversion], totals: summaries.Totals) -> None:
        for outcome in outcomes:
            totals.add(outcome)
            if outcome.error is not None:
                console.complain(console.describe(outcome.error, outcome.source, outcome.target))
            elif not self.quiet and not outcome.empty:
                console.say(summaries.of_file(outcome, self.keywords, outcome.source, outcome.target))
            self._mention_topics(outcome, outcome.source)

    def _executor(self) -> contextlib.AbstractContextManager[Any]:
        return pcac.dask_executor(self._scheduler) if self._scheduler else contextlib.nullcontext()


def _unpacked(source: Any, folder: str, keywords: dict[str, Any]) -> Iterator[pcac.Conversion]:
    """A file that cannot be opened is one more outcome, as in any batch."""
    try:
        yield from pcac.unpack_frames(source, folder, **keywords)
    except Exception as error:
        yield pcac.Conversion(getattr(source, "name", source), folder, error=error)
