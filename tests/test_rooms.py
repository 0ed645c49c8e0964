"""Imports point up the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

import quimb_att

PACKAGE = Path(quimb_att.__file__).parent
PAGE = Path(__file__).parents[1] / "docs" / "architecture.md"


def test_a_room_imports_only_from_the_rooms_above_it():
    table = PAGE.read_text(encoding="utf-8").split("\n## ")[0]
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    ranks = {
        name: i for i, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)
    }
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        # Imports for the type checker alone lie deeper than the module's body.
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                names = [node.module] if node.module else [a.name for a in node.names]
                for name in names:
                    assert ranks[name.split(".")[0]] <= ranks[parts[0]], (path, name)
