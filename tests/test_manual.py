"""The code in the tutorial and in the README runs, and the tutorial's prints what the page shows."""

import contextlib
import io
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import pcac_plugin as pcac
from benchmarks import generated
from pcac_plugin import cli

ROOT = Path(__file__).parents[1]
NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")
SECONDS = re.compile(r", [\d.]+ s$", re.MULTILINE)
TOLERANCE = 0.1  # the encoder may improve, and Open3D's releases differ


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pcac.unregister()


def blocks(page):
    """The language and the text of each block of code."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def run_command(line):
    result = CliRunner().invoke(cli.pcac, shlex.split(line, comments=True)[1:], catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    return result.stdout


def run_python(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def assert_like(shown, printed):
    """The same words and nearly the same numbers, times aside. A line of three dots stands for any lines."""
    shown, printed = (re.sub(" +", " ", SECONDS.sub("", text)) for text in (shown, printed))
    parts = [f"({NUMBER.pattern})".join(map(re.escape, NUMBER.split(part))) for part in shown.split("...\n")]
    found = re.fullmatch(".*".join(parts), printed, re.DOTALL)
    assert found, printed
    expected, actual = (
        [float(each.replace(",", "")) for each in texts] for texts in (NUMBER.findall(shown), found.groups())
    )
    assert actual == pytest.approx(expected, rel=TOLERANCE), printed


def test_the_tutorial():
    names, printed = {}, None
    for language, text in blocks("docs/tutorial.md"):
        if language == "console":
            for line, shown in re.findall(r"\$ (.*)\n([^$]*)", text):
                assert_like(shown, run_command(line))
        elif language == "python":
            printed = run_python(text, names)
        elif language == "text":
            assert_like(text, printed)
    assert Path("errors.png").exists() and Path("thin.pcac").exists()


@pytest.mark.parametrize("page", ["docs/frames.md", "docs/instant.md"])
def test_a_page_whose_examples_check_themselves(page):
    examples = [text for language, text in blocks(page) if language == "python"]
    assert examples and all("assert" in example for example in examples)
    for example in examples:
        run_python(example, {})


def test_the_readme():
    Path("tiles").mkdir()
    for name in ("scan.laz", "tiles/tile.laz"):
        pcac.write(name, generated.survey(3000))
    names = {}
    for language, text in blocks("README.md"):
        if language == "python":
            run_python(text, names)
        for line in re.findall(r"^pcac (?!demo|warm).*", text, re.MULTILINE) if language == "sh" else ():
            run_command(line)
    assert pcac.compare("scan.laz", "scan.pcac").identical


def anchors(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("spec/**/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert broken == []
