"""Reads the report of `nvcc -Xptxas -v` from standard input, and fails if a main kernel uses local memory."""

import re
import sys

# The kernels for splines with another bin count index their knots at run time, so those are in local memory.
EXEMPT_KERNEL = re.compile(r"SequenceKernelILb[01]ELb1E")
PROPERTIES = re.compile(
    r"Function properties for (\S*run_block_kernel\S*)\s+"
    r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
)


def main() -> None:
    report = sys.stdin.read()
    kernels = [match for match in PROPERTIES.finditer(report) if not EXEMPT_KERNEL.search(match[1])]
    if not kernels:
        sys.exit(f"{report}\nnvcc reported no block kernel")
    failures = [match[0] for match in kernels if any(int(size) > 0 for size in match.groups()[1:])]
    if failures:
        sys.exit("\n".join(["these kernels use local memory:", *failures]))
    print(f"{len(kernels)} kernels use no local memory")


if __name__ == "__main__":
    main()
