#!python
"""Runs the package's dgm binary with the libraries of torch and pyarrow, which it does not import."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path


def find_package_directory(name: str) -> Path:
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        sys.exit(f"dgm: the Python package '{name}' is not installed")
    return Path(spec.origin).parent


def main() -> None:
    directories = [find_package_directory("torch") / "lib", find_package_directory("pyarrow")]
    search_path = os.pathsep.join(filter(None, [*map(str, directories), os.environ.get("LD_LIBRARY_PATH")]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    binary = find_package_directory("dgm") / "dgm"
    os.execve(binary, ["dgm", *sys.argv[1:]], os.environ | {"LD_LIBRARY_PATH": search_path})


if __name__ == "__main__":
    main()
