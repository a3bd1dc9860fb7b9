"""Compares the command lines of the `rotate` and `pipe` examples with those of their released builds."""

import itertools
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

USAGE_ERROR = 2
# By the names that --help gives them. This is no URL, so `rotate` stops before it connects to anything.
VALUES = {"URL": "://", "N": "1"}
# A flag, with its value if it takes one.
Flag = tuple[str, ...]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, check=False
        )


def flags_in(text: str, before: str) -> list[Flag]:
    found = re.findall(before + r"(--[\w-]+)(?: <(\w+)>)?", text, re.MULTILINE)
    return [(name, VALUES.get(value, "x")) if value else (name,) for name, value in found]


def rotate_faults(released: Path, current: Path) -> Iterator[str]:
    """Tries each subcommand with every flag and every pair of flags that the released build accepts."""
    overview = run(released, "--help").stdout
    subcommands = [name for name in re.findall(r"^  ([a-z][\w-]*)  ", overview, re.MULTILINE) if name != "help"]
    if not subcommands:
        yield "the released rotate's --help lists no subcommands"
    for subcommand in subcommands:
        yield from subcommand_faults(released, current, subcommand)


def subcommand_faults(released: Path, current: Path, subcommand: str) -> Iterator[str]:
    usage, _, options = run(released, subcommand, "--help").stdout.partition("\nOptions:")
    required = flags_in(usage.partition("Usage:")[2], before=" ")
    optional = [flag for flag in flags_in(options, before=r"^ +(?:-\w, )?") if flag not in required]
    if not optional:
        yield f"the released rotate's --help lists no flags for {subcommand}"

    choices = [choice for size in range(3) for choice in itertools.combinations_with_replacement(optional, size)]
    untried, compared = set(optional), 0
    for choice in choices:
        line = [subcommand, *itertools.chain(*required, *choice)]
        expected = run(released, *line).returncode
        if expected == USAGE_ERROR:
            continue
        result = run(current, *line)
        if result.returncode != expected:
            reason = result.stderr.partition("\n")[0]
            yield f"rotate {' '.join(line)} exits with {result.returncode}, not {expected}: {reason}"
            return
        untried -= set(choice)
        compared += 1
    for flag in sorted(untried):
        yield f"no command line was found on which the released rotate {subcommand} accepts {flag[0]}"
    print(f"rotate {subcommand}: {compared} command lines exit as released")


def pipe_faults(pipe: Path, config: Path) -> Iterator[str]:
    request = b'{"op":"write","resource":"secrets","key":"/registry/secrets/a/b","data":"e30="}\n'
    cases: list[tuple[str, list[Path], bytes, str, int]] = [
        ("no input", [config], b"", "/dev/null", 0),
        ("a request", [config], request, "/dev/null", 0),
        ("a malformed request", [config], b"{\n", "/dev/null", 0),
        ("output that cannot be written", [config], request, "/dev/full", 1),
        ("a refused config", [Path("/dev/null")], b"", "/dev/null", 2),
        ("a missing config", [config.with_name("missing")], b"", "/dev/null", 2),
        ("no argument", [], b"", "/dev/null", 2),
    ]
    for what, args, requests, output, expected in cases:
        with open(output, "wb") as replies:
            status = subprocess.run(
                [pipe, *args], input=requests, stdout=replies, stderr=subprocess.DEVNULL, timeout=60, check=False
            ).returncode
        if status != expected:
            yield f"{pipe.name} exits with {status}, not {expected}, for {what}"
