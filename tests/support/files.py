"""Temporary directories, and writing whole files."""

import tempfile
from pathlib import Path

from support.runner import add_cleanup


def create_temp_directory() -> Path:
    """Returns a new directory, which is removed at the end of the current cleanup scope."""
    directory = tempfile.TemporaryDirectory(prefix="sentinel-test-")
    add_cleanup(directory.cleanup)
    return Path(directory.name)


def write_text_file(path: Path, text: str) -> Path:
    """Replaces `path` atomically, creating its parent directories, and returns it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(".temporary")
    temporary_path.write_text(text)
    return temporary_path.rename(path)
