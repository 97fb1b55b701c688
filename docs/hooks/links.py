"""An MkDocs hook that brings files from outside docs/ into the site, so that links work there as on a code host."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
OUTSIDE_PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md", "CHANGELOG.md": "changelog.md"}
LANGUAGES = {".py": "python", ".pyi": "python", ".cpp": "cpp", ".h": "cpp", ".toml": "toml", ".yml": "yaml"}
# Code is matched too, so that what looks like a link inside it is passed over.
CODE_OR_LINK = re.compile(r"^```.*?^```$|`[^`\n]*`|\]\((?P<path>[\w./-]+)(?P<anchor>#[\w-]+)?\)", re.M | re.S)
CODE_IN_A_CELL = re.compile(r"`[^`\n]*`")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path, uri in OUTSIDE_PAGES.items():
        if (ROOT / path).exists():  # or else MkDocs reports its entry in the navigation
            files.append(File.generated(config, uri, abs_src_path=str(ROOT / path)))
    linked = {
        _target(page, link["path"])
        for page in files.documentation_pages()
        for link in CODE_OR_LINK.finditer(page.content_string)
        if link["path"]
    }
    # A link to nothing gets no page, and MkDocs then reports it.
    for path in sorted(path for path in linked if _is_source(path) and (ROOT / path).exists()):
        files.append(File.generated(config, _uri(path), content=_listing(path), inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    def relinked(link: re.Match[str]) -> str:
        if not link["path"]:
            return link[0]
        path = _target(page.file, link["path"])
        anchor = "" if _is_source(path) else link["anchor"] or ""
        return f"]({posixpath.relpath(_uri(path), posixpath.dirname(page.file.src_uri) or '.')}{anchor})"

    def with_plain_bars(row: re.Match[str]) -> str:
        """A code host needs a bar escaped even in a cell's code, where MkDocs would show the backslash."""
        return CODE_IN_A_CELL.sub(lambda code: code[0].replace(r"\|", "|"), row[0])

    if page.file.src_uri.startswith("source/"):
        return markdown
    return re.sub(r"^\|.*", with_plain_bars, CODE_OR_LINK.sub(relinked, markdown), flags=re.M)


def _target(page: File, link: str) -> str:
    """The path in the repository."""
    folder = "" if page.src_uri in OUTSIDE_PAGES.values() else posixpath.dirname(f"docs/{page.src_uri}")
    return posixpath.normpath(posixpath.join(folder, link))


def _is_source(path: str) -> bool:
    return path not in OUTSIDE_PAGES and not (path.startswith("docs/") and path.endswith((".md", ".svg", ".png")))


def _uri(path: str) -> str:
    # MkDocs leaves out what starts with a dot, such as .ci/run.
    shown = f"source/{path}.md".replace("/.", "/_")
    return shown if _is_source(path) else OUTSIDE_PAGES.get(path, path.removeprefix("docs/"))


def _listing(path: str) -> str:
    if (source := ROOT / path).is_dir():
        names = (each.name + "/" * each.is_dir() for each in source.iterdir() if each.name != "__pycache__")
        text = "\n".join(sorted(names))
    else:
        text = source.read_text().rstrip()
    settings, fence = "---\nsearch:\n  exclude: true\nhide: [toc]\n---", "`" * 8
    return f"{settings}\n\n# `{path}`\n\n{fence}{LANGUAGES.get(source.suffix, 'text')}\n{text}\n{fence}\n"
