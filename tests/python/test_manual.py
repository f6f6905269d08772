# SPDX-License-Identifier: MIT
"""Python's blocks in the manual run, one after the other."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

pytest.importorskip("torch")

TOP = Path(__file__).parents[2]


def test_blocks_run(run_script: Callable[..., Any], tmp_path: Path, monkeypatch: Any) -> None:
    pages = "".join(
        (TOP / name).read_text() for name in ("docs/python.md", "docs/offloading.md", "README.md")
    )
    blocks = re.findall(r"^```python\n(.*?)^```", pages, re.S | re.M)
    assert len(blocks) >= 4
    monkeypatch.chdir(tmp_path)
    run_script("\n".join(blocks))
    assert (tmp_path / "field.saved").stat().st_size == 2000 * 3000 * 8
