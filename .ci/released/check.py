#!/usr/bin/env python3
"""Checks that programs written for a released commit work with this checkout.

The commit's features must be there, its examples and API tests must build and pass as an outside
crate, and the checkout's own examples and program must take the same command lines. It needs Python 3.11.
"""

import os
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

import command_lines
import outside_crate
from outside_crate import CHECKOUT, EXAMPLE_PREFIX

HERE = Path(__file__).resolve().parent
TARGET = CHECKOUT / "target"
EXAMPLES = TARGET / "debug/examples"
PROGRAM = TARGET / "debug/k8s-enc"
# The examples that run a demonstration when they are given no arguments.
DEMONSTRATIONS = {"quickstart", "apiserver_storage", "rotate"}
# The examples that have flags, and the command of the program that has the same.
TOOLS = {"rotate": "rotate", "backup": "backup", "etcd_shim": "shim", "kms_plugin": None}
CARGO_TEST = ["cargo", "test", "--quiet", "--all-features", "--test", "api", "--"]


def main() -> None:
    os.environ["CARGO_TARGET_DIR"] = str(TARGET)
    # A release's snapshots hold the wording of messages, which is not promised.
    os.environ["SNAPSHOTS"] = "overwrite"
    commits = subprocess.check_output([HERE / "commits.sh"], text=True).split()
    skipped = tomllib.loads((HERE / "skipped-tests.toml").read_text())
    build(CHECKOUT, "--workspace", "--bins", "--examples")

    faults: list[str] = []
    for commit in commits:
        faults += feature_faults(commit)
        crate = outside_crate.create(commit)
        build(crate, "--examples", "--test=api")
        faults += example_faults(commit, crate)
        faults += test_faults(commit, crate, skipped.get(commit[:7], []))
    if faults:
        sys.exit("\n".join(faults))


def build(crate: Path, *targets: str) -> None:
    subprocess.run(["cargo", "build", "--all-features", *targets], cwd=crate, check=True)


def test_faults(commit: str, crate: Path, skipped: list[str]) -> Iterator[str]:
    tests = list_tests(crate)
    yield from (f"{name} is skipped, and is no test of {commit}" for name in skipped if name not in tests)
    # Many of the tests mostly wait.
    flags = ["--test-threads=8", "--exact", *(f"--skip={name}" for name in skipped)]
    if not tests or subprocess.run([*CARGO_TEST, *flags], cwd=crate, check=False).returncode:
        yield f"the API tests of {commit} do not pass"


def list_tests(crate: Path) -> set[str]:
    listing = subprocess.check_output([*CARGO_TEST, "--list"], cwd=crate, text=True)
    return {line.removesuffix(": test") for line in listing.splitlines() if line.endswith(": test")}


def feature_faults(commit: str) -> Iterator[str]:
    """Each released feature, `default` too, must turn on the features that it did in the release."""
    released = outside_crate.released_manifest(commit)["features"]
    current = outside_crate.current_manifest()["features"]
    for name in released:
        for lost in sorted(features_on(released, name) - features_on(current, name)):
            yield f"the feature {name} does not turn on {lost}, as it does in {commit}"


def features_on(features: dict[str, list[str]], name: str) -> set[str]:
    if name not in features:
        return set()
    return {name}.union(*(features_on(features, implied) for implied in features[name]))


def example_faults(commit: str, crate: Path) -> Iterator[str]:
    for example in outside_crate.released_manifest(commit)["example"]:
        name, released = example["name"], EXAMPLES / (EXAMPLE_PREFIX + example["name"])
        if name in DEMONSTRATIONS and (result := command_lines.run(released)).returncode:
            yield f"the example {name} of {commit} fails: {result.stderr}"
        if name in TOOLS:
            currents: list[list[str | Path]] = [[EXAMPLES / name]]
            if command := TOOLS[name]:
                currents.append([PROGRAM, command])
            yield from command_lines.flag_faults(released, currents)
    for pipe in (f"{EXAMPLE_PREFIX}pipe", "pipe"):
        yield from command_lines.pipe_faults(EXAMPLES / pipe, crate / "tests/corpus/configs/aescbc.yaml")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
