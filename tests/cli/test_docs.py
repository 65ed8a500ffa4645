import re
import shlex
import shutil

import pytest
import typer.main

from monolift.main import app, with_ray_address
from tests.helpers import ROOT, run

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles}
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for line in (line for line in lines if line.startswith("monolift ")):
        command, words = typer.main.get_command(app), with_ray_address(shlex.split(line, True)[1:])
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)


def test_the_examples_of_scoring_and_evaluating_run(streets, server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(streets, "KITTI")
    run(
        "score",
        "KITTI",
        "--split",
        "val",
        "--out",
        "scored",
        "--server",
        server.address,
        check=True,
    )
    for name, expected in (("scoring", "24 [("), ("evaluating", "Car AP3D|R40")):
        (example,) = blocks(ROOT / f"docs/{name}.md", "python")
        exec(example, {})
        assert expected in capsys.readouterr().out
