"""The site builds with no warning, which covers its links and anchors, and its reference is complete."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs.hooks.reference import PACKAGES, public_methods, public_objects

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


def reference_of(site, package):
    return (site / "reference" / f"{package.split('.')[:2][-1]}.html").read_text()


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_is_in_the_reference(site, package):
    found = public_objects(package)
    methods = [f"{name}.{method}" for name, x in found.items() if inspect.isclass(x) for method in public_methods(x)]
    anchors = set(re.findall(r'<h\d id="([\w.]+)"', reference_of(site, package)))
    assert [name for name in [*found, *methods] if f"{package}.{name}" not in anchors] == []


@pytest.mark.parametrize(
    "signature",
    [
        "conv2d(input,weight,bias=None,stride=1,padding=0,dilation=1,groups=1)",  # made by a factory
        "dropout(input,p=0.5,training=True)",  # hides a module
        "GRUCell(input_size,hidden_size,bias=True,*,dtype=np.float32)",  # inherited
    ],
)
def test_the_reference_shows_signatures(site, signature):
    assert signature in re.sub(r"<[^>]*>|\s", "", reference_of(site, "lantern.nn"))


def test_a_link_to_a_source_file_leads_to_its_text(site):
    assert 'href="source/models/clicks.py.html"' in (site / "spark.html").read_text()
    assert "LanternEstimator" in (site / "source" / "models" / "clicks.py.html").read_text()


def test_no_page_loads_anything_from_the_network(site):
    remote = re.compile(r'<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)="(?:https?:)?//')
    assert [page.name for page in site.rglob("*.html") if remote.search(page.read_text())] == []


def test_no_table_or_list_is_left_as_text(site):
    """MkDocs needs a blank line before them, and four spaces to nest a list, where a code host does not."""
    for page in site.glob("*.html"):
        text = re.sub(r"<code\b.*?</code>", "", page.read_text().partition("<article")[2], flags=re.S)
        assert not re.findall(r"^ *(?:\| ---|- |```).*", text, re.M), page.name
