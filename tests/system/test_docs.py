"""The manual and the sample file, held to the code that they describe."""

import re
import subprocess

import pytest
from lab.host import BUILD, SOURCE

CODE = (SOURCE / "conf/settings.c").read_text()
MANUAL = (SOURCE / "docs/configuration.md").read_text()
SAMPLE = (SOURCE / "conf/burpmq.sample.cfg").read_text()


def declared():
    """(section, name, default, range, needs a restart) for each row of the table of settings."""
    password = re.search(r'PUBLISHED_PASSWORD (".*?")', (SOURCE / "conf/settings.h").read_text())[1]
    rows = re.findall(r"\{AT\((\w+), (\w+)\),\s+(\w+),([^,]+),([^}]+)\}", CODE)
    assert len(rows) == CODE.count("{AT(") > 0
    for section, name, kind, flags, values in rows:
        default, *bounds = re.findall(r'"(.*?)"', values.replace("PUBLISHED_PASSWORD", password))
        yield section, name, default, " to ".join(bounds) or kind.lower(), "RESTART" in flags


def sections(heading, text):
    parts = re.split(heading, text, flags=re.M)
    return zip(map(str.lower, parts[1::2]), parts[2::2])


def broker(*arguments):
    command = [BUILD / "bin/burpmq-broker", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_the_manual_gives_each_setting_with_its_default_range_and_need_of_a_restart():
    documented = []
    for section, text in sections(r"^### \[(\w+)\]$", MANUAL):
        for row in re.findall(r"^\| (`.*) \|$", text.partition("\n## ")[0], re.M):
            name, default, bounds, restart, meaning = (cell.strip(" `") for cell in row.split("|"))
            assert meaning, name
            documented.append((section, name, default, bounds, restart == "yes"))
    assert documented == list(declared())


def test_the_sample_gives_each_setting_with_its_default():
    sampled = [
        (section, name, default)
        for section, text in sections(r"^\[(\w+)\]$", SAMPLE)
        for name, default in re.findall(r"^#(\w+) = ?(.*)$", text, re.M)
        if section != "health"  # conf/health_sections.c has a table of its own
    ]
    assert sampled == [setting[:3] for setting in declared()]


@pytest.mark.parametrize(
    "text", [SAMPLE, re.sub(r"(?m)^#(?=\w)", "", SAMPLE)], ids=["as is", "set"]
)
def test_the_broker_accepts_the_sample(text, tmp_path):
    (tmp_path / "sample.cfg").write_text(text)
    assert "ignored" not in broker("--check", "-c", tmp_path / "sample.cfg").stderr


@pytest.mark.parametrize(("array", "row"), [("places", "Directories"), ("names", "Names in each")])
def test_the_manual_gives_the_order_in_which_the_file_is_looked_for(array, row):
    searched = re.findall(r'"(.*?)"', re.search(rf"{array}\[\] =\s+\{{([^}}]+)", CODE)[1])
    assert re.findall("`(.*?)`", re.search(rf"^\| {row} .*", MANUAL, re.M)[0]) == searched


def test_the_manual_gives_each_flag_of_the_daemons():
    assert set(re.findall(r"`(--\w+)", MANUAL)) == set(re.findall(r"--\w+", broker("-h").stdout))


def test_links_in_the_manual_lead_somewhere():
    for page in [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"


def test_each_block_of_code_in_the_manual_ends_as_far_in_as_it_begins():
    for page in [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")]:
        indents = re.findall(r"^( *)```", page.read_text(), re.M)
        assert indents[::2] == indents[1::2], page.name


def test_the_manual_describes_each_method_that_a_call_may_name():
    methods = re.findall(r"^ +X\((\w+), PERMISSION", (SOURCE / "proto/method.h").read_text(), re.M)
    section = dict(sections(r"^## (\w+)$", (SOURCE / "docs/protocol.md").read_text()))["methods"]
    table = section[section.index("| Method |") :].partition("\n\n")[0]
    assert {"query", *re.findall(r"^\| `(\w+)` \|", table, re.M)} == set(methods)


def test_the_installed_manual_links_to_nothing_outside_itself():
    for page in SOURCE.glob("docs/**/*.md"):
        for path in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / path).resolve().is_relative_to(SOURCE / "docs"), (page.name, path)


def test_the_manual_describes_each_of_the_workers_figures():
    declared = re.findall(
        r'X\((\w+), (true|false), "(.*?)"', (SOURCE / "proto/metrics.h").read_text()
    )
    assert declared
    for name, grows, meaning in declared:
        row = f"| `{name}` | {'yes' if grows == 'true' else ''} | {meaning} |"
        assert row in (SOURCE / "docs/monitoring.md").read_text()
