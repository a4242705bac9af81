"""The manual's links lead somewhere, and the commands that it shows exist."""

import re
import shlex
from pathlib import Path

import click
import pytest

import edge.cli
import trainer.cli

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]
PROGRAMS = {
    "rigwatch": trainer.cli.rigwatch,
    "rigwatch-edge": next(v for v in vars(edge.cli).values() if isinstance(v, click.Group)),
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_commands_and_options_exist(page):
    text = page.read_text()
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    shown = re.findall(r"^(?:sudo )?(rigwatch\S* .*)", blocks, re.MULTILINE)
    shown += re.findall(r"`(?:sudo )?(rigwatch(?:-edge)? [a-z][^`]*)`", text)
    for line in shown:
        program, *words = shlex.split(line, comments=True)
        command = PROGRAMS[program]
        while words:
            word = words.pop(0).strip("[]")
            if word.startswith("-") and word != "--help":
                known = [name for param in command.params for name in param.opts]
                assert word in known, line
                words = words[1:] if word == "-w" else words
            elif isinstance(command, click.Group) and word.isalpha():
                command = command.get_command(None, word)
                assert command is not None, line
