#!/usr/bin/env python3
"""Checks a program that speaks the pipe protocol (examples/pipe.rs) against a corpus.

    conformance.py [--local-only] [--corpus DIR] [--writer COMMAND] [--reader COMMAND] COMMAND

COMMAND is one shell-quoted string; the config path is appended to it. Every readable value is also
written again and read back, by --writer and --reader if they are given. Prints each mismatch, then
a count, and exits 0 only if there is none. KMS cases start kms_plugin.py, which needs grpcio and
cryptography.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SOCKET = Path("/tmp/k8s-enc/kms.sock")
CONFIG_REFUSED = 2
SECRET = re.compile(rb"secret\W{1,6}([A-Za-z0-9+/_-]{20,})")

Row = dict[str, Any]
Check = tuple[str, str | None]  # The case's name, and what is wrong with it.


def load(path: Path, local_only: bool) -> list[Row]:
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    return [row for row in rows if not (local_only and row["uses_kms"])]


def run(command: str, config: Path, requests: list[Row]) -> subprocess.CompletedProcess[bytes]:
    argv = [*shlex.split(command), str(config)]
    lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
    try:
        return subprocess.run(argv, input=lines, capture_output=True, timeout=60, check=False)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, -1, b"", b"timed out")


def ask(command: str, config: Path, op: str, items: list[tuple[Row, str]]) -> list[Row]:
    """One reply per item; an empty one where the program gave none."""
    requests = [
        {"op": op, "resource": row["resource"], "key": row["key"], "data": data}
        for row, data in items
    ]
    replies = [json.loads(line) for line in run(command, config, requests).stdout.splitlines()]
    return replies + [{}] * (len(items) - len(replies))


def mismatch(reply: Row, expect: Row) -> str | None:
    if not reply:
        return "no reply"
    if "error" in expect:
        return None if "error" in reply else "read a value that must fail"
    if "error" in reply:
        return f"failed: {reply['error']}"
    wrong = [name for name, value in expect.items() if reply.get(name) != value]
    return f"wrong {' and '.join(wrong)}" if wrong else None


def check_values(args: argparse.Namespace, config: Path, rows: list[Row]) -> Iterator[Check]:
    command: str = args.command
    writer, reader = args.writer or command, args.reader or command
    replies = ask(command, config, "read", [(row, row["stored"]) for row in rows])
    for row, reply in zip(rows, replies):
        yield row["id"], mismatch(reply, row["expect"])

    rows = [row for row in rows if "data" in row["expect"]]
    written = ask(writer, config, "write", [(row, row["expect"]["data"]) for row in rows])
    stored = [(row, reply.get("data", "")) for row, reply in zip(rows, written)]
    for row, reply in zip(rows, ask(reader, config, "read", stored)):
        fresh = {"data": row["expect"]["data"], "stale": False}
        yield f"{row['id']} rewritten", mismatch(reply, fresh)


def check_verdict(command: str, config: Path, row: Row) -> str | None:
    result = run(command, config, [])
    if any(secret in result.stderr for secret in SECRET.findall(config.read_bytes())):
        return "printed a secret"
    if row.get("ready") is False:  # Loads upstream but can never work: either answer is fine.
        return None if result.returncode in (0, CONFIG_REFUSED) else f"exit {result.returncode}"
    if result.returncode != (0 if row["accepted"] else CONFIG_REFUSED):
        return f"exit {result.returncode}, upstream accepted={row['accepted']}: {row['reason']}"
    if not row["accepted"]:
        return None if result.stderr.strip() else "refused without a message"
    probe = row["probe"]
    [reply] = ask(command, config, "read", [(probe, probe["stored"])])
    return mismatch(reply, {"data": probe["data"]})


@contextmanager
def plugin(socket: str, key_id_file: Path) -> Iterator[None]:
    argv = [sys.executable, str(HERE / "kms_plugin.py"), socket, "--key-id-file", str(key_id_file)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        try:
            if not (process.stdout and process.stdout.readline()):
                sys.exit("kms_plugin.py did not start")
            yield
        finally:
            process.terminate()


def check_all(args: argparse.Namespace) -> Iterator[Check]:
    corpus: Path = args.corpus
    verdicts = load(corpus / "verdicts.jsonl", args.local_only)
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in load(corpus / "values.jsonl", args.local_only):
        groups[row["config"], row.get("kms_key_id", "")].append(row)

    with ExitStack() as stack:
        key_id_file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "key-id"
        if not args.local_only:
            SOCKET.parent.mkdir(exist_ok=True)
            configs = b"".join((corpus / row["config"]).read_bytes() for row in verdicts)
            abstract = {name.decode() for name in re.findall(rb"unix:///(@[\w./-]+)", configs)}
            for socket in [str(SOCKET), *abstract]:
                stack.enter_context(plugin(socket, key_id_file))
        for row in verdicts:
            yield row["config"], check_verdict(args.command, corpus / row["config"], row)
        for (config, key_id), rows in groups.items():
            key_id_file.write_text(key_id)
            yield from check_values(args, corpus / config, rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command")
    parser.add_argument("--reader", help="another implementation, to read what COMMAND writes")
    parser.add_argument("--writer", help="another implementation, to write what COMMAND reads")
    parser.add_argument("--corpus", type=Path, default=HERE.parents[1] / "tests/corpus")
    parser.add_argument("--local-only", action="store_true", help="skip configs with a KMS provider")
    checks = list(check_all(parser.parse_args()))
    failures = [(name, problem) for name, problem in checks if problem]
    for name, problem in failures:
        print(f"{name}: {problem}")
    print(f"{len(checks) - len(failures)} passed, {len(failures)} failed")
    return 1 if failures or not checks else 0


if __name__ == "__main__":
    sys.exit(main())
