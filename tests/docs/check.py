"""Checks the manual's snippets, links and names against the product.

With the argument "interop", it runs only the commands that need large external dependencies.
"""

import re
import sqlite3
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import yaml
from pages import (
    Snippet,
    find_all_snippets,
    find_anchors,
    find_pages,
    find_relative_links,
    find_snippets,
    read_prose,
)
from programs import CheckFailure, CheckSkipped
from snippets import CHECKS, check_commands_succeed

README = Path("README.md")

# `make interop` runs the first, and `make test-fresh` the second. The third is for diagrams.
OTHER_LABELS = "sh interop", "sh system", "text"

type Checks = Iterator[tuple[str, Callable[[], None]]]


def check_readme_shows_first_example() -> None:
    first_texts = {snippet.language: snippet.text for snippet in reversed(find_snippets(README))}
    for language in "c", "yaml":
        if first_texts[language] not in Path(f"examples/first.{language}").read_text("utf-8"):
            raise CheckFailure(f"examples/first.{language} differs from the README")


def check_links_resolve(page: Path) -> None:
    def is_valid_link(link: str) -> bool:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in find_anchors(target))

    if broken := [link for link in find_relative_links(page) if not is_valid_link(link)]:
        raise CheckFailure("\n".join(broken))


def check_readme_lists_every_page() -> None:
    listed = {Path(link.partition("#")[0]) for link in find_relative_links(README)}
    if unlisted := set(Path("docs").glob("*.md")) - listed:
        raise CheckFailure(" ".join(map(str, unlisted)))


def check_names_exist(page: Path) -> None:
    """Checks the make targets and the C API names that the prose of `page` mentions."""
    build = "".join(path.read_text("utf-8") for path in [Path("Makefile"), *Path("mk").iterdir()])
    headers = list(Path("include/sentinel").iterdir())
    if page.name == "architecture.md":  # the only page that may name internal functions
        headers += Path("src").rglob("*.h")
    api = "".join(path.read_text("utf-8") for path in headers)
    targets = re.findall(r"`(?:sudo )?make (?!run-|build/)([a-z][\w-]*)", read_prose(page))
    unknown = [name for name in targets if not re.search(f"^{name}:", build, re.MULTILINE)]
    # Prose may name a family of functions by their common prefix.
    unknown += [
        name for name in re.findall(r"`((?:sen|SEN)_\w+)", read_prose(page)) if name not in api
    ]
    if unknown:
        raise CheckFailure(" ".join(unknown))


def check_label_is_known(snippet: Snippet) -> None:
    if snippet.language not in OTHER_LABELS:
        raise CheckFailure(
            f"no check exists for the label {snippet.language!r}; see CONTRIBUTING.md"
        )


def list_checks() -> Checks:
    yield "the README shows the first example", check_readme_shows_first_example
    yield "the README lists every page", check_readme_lists_every_page
    for page in find_pages():
        yield f"{page}: the links resolve", partial(check_links_resolve, page)
        yield f"{page}: the targets and functions exist", partial(check_names_exist, page)
    for snippet in find_all_snippets():
        check = CHECKS.get(snippet.language, check_label_is_known)
        description = check.__name__.removeprefix("check_").replace("_", " ")
        yield f"{snippet}: {description}", partial(check, snippet)


def list_interop_checks() -> Checks:
    for snippet in find_all_snippets():
        if snippet.language == "sh interop":
            yield f"{snippet}: runs", partial(check_commands_succeed, snippet)


def main() -> int:
    has_failed = False
    checks = list_interop_checks() if sys.argv[1:] == ["interop"] else list_checks()
    for description, check in checks:
        try:
            check()
            print("ok", description)
        except CheckSkipped as reason:
            print("ok", description, "# SKIP", reason)
        except (CheckFailure, sqlite3.Error, yaml.YAMLError) as failure:
            print(f"not ok {description}\n{failure}")
            has_failed = True
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
