"""The documentation: its examples, links, make targets and generated pages.

The `bash` and `python` code blocks of each page run in a copy of the sample dataset. The `sh`
blocks install, build or need a cluster, so only their make targets are checked.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bandfold.core import VERSION
from bandfold.core.methods.steps import STORED_STEPS
from bandfold.core.model.file import FORMAT_VERSION
from tools import ROOT, headless
from tools.reference import generate_reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def get_page_name(page):
    return page.name


def extract_code_blocks(page, language_pattern):
    pattern = rf"^```{language_pattern}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def extract_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


EXAMPLE_PAGES = [page for page in PAGES if extract_code_blocks(page, "(?:bash|python)")]
PAGES_AND_CHANGELOG = [*PAGES, ROOT / "CHANGELOG.md"]


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=get_page_name)
def test_page_examples_run(page, pines):
    shutil.copytree(pines, ".", dirs_exist_ok=True)
    shell_functions = f"""
        qgis_process() {{ command {headless.QGIS_PROCESS} "$@"; }}
        bandfold() {{ {sys.executable} -m bandfold.core.cli "$@"; }}
    """
    script = shell_functions + "".join(extract_code_blocks(page, "bash"))
    subprocess.run(["bash", "-ec", script], check=True)
    exec("".join(extract_code_blocks(page, "python")), {})
    assert set(os.listdir()) > set(os.listdir(pines))


@pytest.mark.parametrize("page", PAGES_AND_CHANGELOG, ids=get_page_name)
def test_page_link_targets_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    for relative_path, anchor in links:
        target = Path(page.parent, relative_path) if relative_path else page
        assert target.exists(), relative_path
        if anchor:
            assert anchor in extract_anchors(target), f"{relative_path}#{anchor}"


@pytest.mark.parametrize("page", PAGES_AND_CHANGELOG, ids=get_page_name)
def test_page_make_targets_exist(page):
    defined_targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    cited_targets = re.findall(r"(?:^|`)make ([\w-]+)", page.read_text("utf-8"), re.MULTILINE)
    assert set(cited_targets) <= set(defined_targets)


def test_reference_page_equals_generated_text():
    actual = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert actual == generate_reference(), "run: make reference"


def test_changelog_has_current_version():
    assert f"\n## {VERSION}" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_metadata_changelog_has_current_version():
    assert f"\nchangelog={VERSION}" in (ROOT / "metadata.txt").read_text("utf-8")


def test_models_page_names_current_format():
    text = (ROOT / "docs" / "models.md").read_text("utf-8")
    assert f"`tests/models/format-{FORMAT_VERSION}`" in text


def test_models_page_lists_every_step_and_field():
    text = (ROOT / "docs" / "models.md").read_text("utf-8")
    rows = re.findall(r"^\| `([\w-]+)` \|.*\|(.*)\|$", text, re.MULTILINE)
    actual = {kind: re.findall(r"`(\w+)", fields_cell) for kind, fields_cell in rows}
    expected = {step.kind: list(step.field_names) for step in STORED_STEPS}
    assert actual == expected
