import re
import shlex

import pytest
import typer.main

from monolift.main import app, with_ray_address
from tests.helpers import ROOT, code_blocks

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles}
    lines = "".join(text for language, text in code_blocks(page) if language == "sh").splitlines()
    for line in (line for line in lines if line.startswith("monolift ")):
        command, words = typer.main.get_command(app), with_ray_address(shlex.split(line, True)[1:])
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)
