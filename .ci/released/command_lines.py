"""Compares the command lines of the tools with those of their released builds."""

import itertools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# By the names that --help gives them. Each tool stops at a missing file, or at a URL with a password, before it
# connects to anything.
VALUES = {"URL": "http://a:b@127.0.0.1:1", "N": "1", "SECONDS": "1", "SIZE": "1", "MIB": "1"}
# A flag, with its value if it takes one.
Flag = tuple[str, ...]
Command = list[str | Path]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ETCDCTL_")}
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )


def is_usage_error(result: subprocess.CompletedProcess[str]) -> bool:
    return result.returncode == 2 and result.stderr.startswith("error:")


def flag_faults(released: Path, currents: list[Command]) -> Iterator[str]:
    """Tries each subcommand with every flag and every pair of flags that the released build accepts."""
    names = re.findall(r"^  ([a-z][\w-]*)  ", run(released, "--help").stdout, re.MULTILINE)
    for subcommand in [[name] for name in names if name != "help"] or [[]]:
        yield from subcommand_faults(released, currents, subcommand)


def subcommand_faults(released: Path, currents: list[Command], subcommand: list[str]) -> Iterator[str]:
    title, text = " ".join([released.name, *subcommand]), run(released, *subcommand, "--help").stdout
    # Of a choice between flags, the line has the first.
    usage = re.sub(r"<(--[^|]*)\|.*>>", r"\1", text.partition("Usage:")[2].partition("\n")[0])
    required = [VALUES.get(value, "x") if value else name for name, value in re.findall(r"(--[\w-]+)|<(\S+)>", usage)]
    listed = re.findall(r"^ +(?:-\w, )?(--[\w-]+)(?: <([^>]+)>)?", text, re.MULTILINE)
    optional: list[Flag] = [(name, VALUES.get(value, "x")) if value else (name,) for name, value in listed]
    optional = [flag for flag in optional if flag[0] not in required]

    choices = [choice for size in range(3) for choice in itertools.combinations_with_replacement(optional, size)]
    # The other side of a choice cannot be added to the first.
    untried, compared = {flag for flag in optional if f"|{flag[0]} " not in text}, 0
    for choice in choices:
        line = [*subcommand, *required, *itertools.chain(*choice)]
        expected = run(released, *line)
        if is_usage_error(expected):
            continue
        for current in currents:
            result = run(*current, *line)
            if result.returncode != expected.returncode or is_usage_error(result):
                reason = result.stderr.partition("\n")[0]
                yield f"{[*current, *line]} exits with {result.returncode}, not {expected.returncode}: {reason}"
                return
        untried -= set(choice)
        compared += 1
    if not compared:
        yield f"no command line was found that {title} accepts"
    for flag in sorted(untried):
        yield f"no command line was found on which {title} accepts {flag[0]}"
    print(f"{title}: {compared} command lines exit as released")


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
