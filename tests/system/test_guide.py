"""The guide's pages about the demo. test_guide_on_debian.py follows those that install things."""

import os
import subprocess

import pytest
from lab.guide import Page
from lab.host import BUILD


@pytest.mark.parametrize(
    "name", ["morning-check.md", "find-and-restore.md", "growth.md", "../../README.md"]
)
def test_each_command_prints_what_the_page_shows(demo, name, tmp_path):
    path = f"{BUILD / 'bin'}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "BURPMQ_CREDS": str(demo.key)}

    def run(line):
        shell = ["bash", "-c", f"exec 2>&1; {line}"]
        return subprocess.run(
            shell, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True
        ).stdout

    page = Page(name)
    commands = list(page.commands())
    assert commands
    for command in commands:
        page.check(command, run)
