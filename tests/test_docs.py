"""The manual's commands and links. Commands on the bundled recordings are run; the rest are parsed."""

import re
import shlex
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import click
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from streamscope.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "sample_traces" / "README.md"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        yield from (token, *(token.children or ()))


def command_lines(page):
    """The words after `streamscope`, up to any comment, pipe or redirection."""
    for token in tokens(page):
        if token.type in ("fence", "code_block"):
            for line in re.findall(r"(?m)^ *(?:\$ )?streamscope (.*)", token.content.replace("\\\n", " ")):
                words = shlex.split(line, comments=True)
                yield list(takewhile(lambda word: word not in ("|", ">", ">>", "&", "&&"), words))


def resolve(words):
    """The command that the words name, or None, and its arguments."""
    command = main
    while isinstance(command, click.Group) and words and re.fullmatch(r"[a-z]+", words[0]):
        command, words = command.get_command(None, words[0]), words[1:]
    return command, words


def check_flags(words):
    command, arguments = resolve(words)
    assert command, words
    known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
    own = list(takewhile(lambda word: word != "--", arguments))
    assert {word.partition("=")[0] for word in own if re.match(r"--?[a-z]", word)} <= known, words
    if (wrapped := arguments[len(own) :])[:2] == ["--", "streamscope"]:
        check_flags(wrapped[2:])


@each_page
def test_the_commands_run_or_at_least_parse(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sample_traces").symlink_to(ROOT / "sample_traces")
    for words in command_lines(page):
        check_flags(words)
        if any("sample_traces/" in word for word in words) and "--" not in words:
            offline = [word for word in words if word != "--open"]
            result = CliRunner().invoke(main, offline, catch_exceptions=False)
            assert result.exit_code == 0, f"{words}: {result.stderr}"
        elif "--help" not in words:
            command, arguments = resolve(words)
            command.make_context(words[0], arguments, **main.context_settings)


def transcripts():
    for page in PAGES:
        for token in tokens(page):
            if token.type == "fence" and token.content.startswith("$ streamscope "):
                command, *shown = token.content.splitlines()
                yield pytest.param(shlex.split(command)[2:], shown, id=f"{page.name}: {command[14:]}")


@pytest.mark.parametrize(("words", "shown"), list(transcripts()))
def test_the_output_shown_is_what_the_command_prints(words, shown, monkeypatch):
    """A page may leave out lines and the ends of lines, and narrow a table's columns."""
    monkeypatch.chdir(ROOT)
    printed = " ".join(CliRunner().invoke(main, words, catch_exceptions=False).stdout.split())
    for line in shown:
        wanted = " ".join(line.split())
        assert wanted in printed
        printed = printed[printed.index(wanted) + len(wanted) :]


@each_page
def test_commands_named_in_prose_have_those_flags(page):
    commands = "|".join(main.list_commands(None))
    for token in tokens(page):
        if token.type == "code_inline" and re.match(
            rf"streamscope [a-z]+( |$)|({commands}) -", token.content
        ):
            check_flags(token.content.removeprefix("streamscope ").split())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_relative_links_lead_somewhere(page):
    for token in tokens(page):
        link = unquote(token.attrs.get("href") or token.attrs.get("src") or "")
        if link and "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    links = {token.attrs.get("href") for token in tokens(PAGES[0])}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} <= links
