"""Reads the manual: its snippets, links and anchors."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
MAN_EXAMPLE = re.compile(r"^\.EX\n(.*?)^\.EE$", re.MULTILINE | re.DOTALL)


@dataclass
class Snippet:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def find_pages() -> list[Path]:
    return sorted([*Path().glob("*.md"), *Path("docs").glob("*.md")])


def find_snippets(page: Path) -> list[Snippet]:
    text = page.read_text("utf-8")
    return [
        Snippet(page, text.count("\n", 0, fence.start(2)) + 1, fence[1].strip(), fence[2])
        for fence in FENCE.finditer(text)
    ]


def find_man_examples(man_page: Path) -> list[Snippet]:
    """Returns the examples: shell commands under the heading EXAMPLES, and traces above it."""
    text = man_page.read_text("utf-8")
    return [
        Snippet(
            man_page,
            text.count("\n", 0, example.start(1)) + 1,
            "sh" if ".SH EXAMPLES" in text[: example.start()] else "jsonl",
            example[1].replace("\\-", "-"),
        )
        for example in MAN_EXAMPLE.finditer(text)
    ]


def find_all_snippets() -> list[Snippet]:
    man_pages = sorted(Path("man").iterdir())
    snippet_lists = [*map(find_snippets, find_pages()), *map(find_man_examples, man_pages)]
    return [snippet for snippets in snippet_lists for snippet in snippets]


def read_prose(page: Path) -> str:
    return FENCE.sub("", page.read_text("utf-8"))


def find_relative_links(page: Path) -> list[str]:
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", read_prose(page)))
    return [link for link in links if "://" not in link]


def find_anchors(page: Path) -> set[str]:
    """Returns the anchors that GitHub derives from the headings of `page`."""
    titles = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {slug + (f"-{n}" if n else "") for slug, count in slugs.items() for n in range(count)}
