"""Helpers that the Python tests share. The Makefile puts tests/ on PYTHONPATH."""

import os
from pathlib import Path

BUILD = Path(os.environ.get("BUILD", "build"))
HAS_SANITIZER = bool(os.environ.get("SANITIZE"))
