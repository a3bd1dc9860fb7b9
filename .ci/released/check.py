#!/usr/bin/env python3
"""Checks that programs written for a released commit work with this checkout.

The commit's features must be there, its examples and API tests must build and pass as an outside
crate, and the checkout's own examples must take the same command lines. It needs Python 3.11.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import command_lines
import outside_crate
from outside_crate import CHECKOUT, EXAMPLE_PREFIX

HERE = Path(__file__).resolve().parent
TARGET = CHECKOUT / "target"
EXAMPLES = TARGET / "debug/examples"
CARGO_TEST = ["cargo", "test", "--quiet", "--all-features", "--test", "api", "--"]


def main() -> None:
    os.environ["CARGO_TARGET_DIR"] = str(TARGET)
    commits = subprocess.check_output([HERE / "commits.sh"], text=True).split()
    skipped = skipped_tests()
    build_examples(CHECKOUT, "--example=rotate", "--example=pipe")

    faults: list[str] = []
    all_tests: set[str] = set()
    for commit in commits:
        faults += feature_faults(commit)
        crate = outside_crate.create(commit)
        build_examples(crate, "--examples")
        faults += example_faults(commit, crate)
        tests = list_tests(crate)
        all_tests |= tests
        skips = [f"--skip={name}" for name in skipped if name in tests]
        if not tests or subprocess.run([*CARGO_TEST, "--exact", *skips], cwd=crate, check=False).returncode:
            faults.append(f"the API tests of {commit} do not pass")
    faults += [f"skipped-tests.txt names {name}, which is no test" for name in skipped if name not in all_tests]
    if faults:
        sys.exit("\n".join(faults))


def skipped_tests() -> list[str]:
    lines = [line.strip() for line in (HERE / "skipped-tests.txt").read_text().splitlines()]
    return [line for line in lines if line and not line.startswith("#")]


def build_examples(crate: Path, *targets: str) -> None:
    subprocess.run(["cargo", "build", "--all-features", *targets], cwd=crate, check=True)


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
        # Every example but this one runs a demonstration when it is given no arguments.
        if example["name"] != "pipe":
            result = command_lines.run(EXAMPLES / (EXAMPLE_PREFIX + example["name"]))
            if result.returncode:
                yield f"the example {example['name']} of {commit} fails: {result.stderr}"
    yield from command_lines.rotate_faults(EXAMPLES / f"{EXAMPLE_PREFIX}rotate", EXAMPLES / "rotate")
    for pipe in (f"{EXAMPLE_PREFIX}pipe", "pipe"):
        yield from command_lines.pipe_faults(EXAMPLES / pipe, crate / "tests/corpus/configs/aescbc.yaml")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
