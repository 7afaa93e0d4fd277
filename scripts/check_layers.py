"""Checks that every #include points down the table of directories in docs/architecture.md."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Only the back ends, and the exports that generate code from them, may test for a device or for tracing,
# or name one another's internals.
BACKEND_INTERNALS = re.compile(r'\b(?:is_cpu|is_cuda|is_tracing)\(|#include "backends/(?:cpu|cuda|lanes)/')
MAY_TEST_DEVICE = {"cli", "export", "backends", "core"}


def read_layer_order() -> list[str]:
    """Returns the top-level directories in the first column of the table, from the top layer down."""
    rows = re.findall(
        r"^\| (`(?:src/|models|python).*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    return [name for row in rows for name in re.findall(r"`(?:src/)?(\w+)`", row)]


def find_violations(path: Path, layer: str, order: list[str]) -> list[str]:
    """Returns a message for each line of `path`, which belongs to `layer`, that breaks a rule."""
    if layer not in order:
        return [f"{path}: docs/architecture.md does not list the directory '{layer}'"]
    messages = []
    for number, line in enumerate((ROOT / path).read_text().splitlines(), start=1):
        included = re.match(r'#include "(?:dgm/)?(\w+)/', line)
        if included and included[1] in order[: order.index(layer)]:
            messages.append(f"{path}:{number}: '{layer}' includes '{included[1]}', which is above it")
        if layer not in MAY_TEST_DEVICE and BACKEND_INTERNALS.search(line):
            messages.append(f"{path}:{number}: '{layer}' depends on a device or on tracing; use Backend")
    return messages


def main() -> None:
    order = read_layer_order()
    messages = []
    for directory in [*ROOT.glob("src/*/"), *ROOT.glob("include/dgm/*/"), ROOT / "models"]:
        for path in sorted(directory.rglob("*.*")):
            messages += find_violations(path.relative_to(ROOT), directory.name, order)
    sys.exit("\n".join(messages) or None)


if __name__ == "__main__":
    main()
