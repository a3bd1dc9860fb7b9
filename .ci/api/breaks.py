#!/usr/bin/env python3
"""Fails for each break of the API that the newest section of CHANGELOG.md does not name.

    breaks.py OLD_RUSTDOC_JSON OLD_MANIFEST NEW_RUSTDOC_JSON

A break is named if one line of that section has the item, and the type that it belongs to, in backticks.
"""

import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

# What is broken, and the names that the changelog has to give.
Break = tuple[str, list[str]]


def names_in(finding: str) -> list[str]:
    """cargo-semver-checks writes `field x of struct Y`, or else the item's path before any other."""
    if member := re.search(r"(\w+) of (?:struct|enum|trait|variant) (?:\w+::?)*(\w+)", finding):
        return [member[2], member[1]]
    path = re.search(r"\w+(?:(?:::?|\.)\w+)+|[A-Z]\w*", finding)
    if not path:
        sys.exit(f"there is no item in this line of cargo-semver-checks: {finding}")
    *parents, name = re.findall(r"\w+", path[0])
    return [parent for parent in parents if parent[0].isupper()] + [name]


def item_breaks(old: str, new: str) -> Iterator[Break]:
    # It would allow any break between 0.2 and 0.3, unless it is told that the release is a minor one.
    command = ["cargo-semver-checks", "semver-checks", "--release-type=minor", "--color=never"]
    command += [f"--baseline-rustdoc={old}", f"--current-rustdoc={new}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    failures = re.findall(r"(?ms)^--- failure (\w+):.*?^Failed in:\n(.*?)(?:\n\n|\Z)", result.stdout)
    if result.returncode != (1 if failures else 0):
        sys.exit(result.stdout + result.stderr)
    for lint, findings in failures:
        for line in findings.splitlines():
            finding = re.sub(r",? (previously )?(in|at) (file )?\S+:\d+", "", line.strip())
            yield f"{lint}: {finding}", names_in(finding)


def features_of(manifest: str) -> dict[str, set[str]]:
    """Each feature, with all those that it turns on."""
    table = tomllib.loads(Path(manifest).read_text())["features"]

    def turned_on(feature: str) -> set[str]:
        return {feature}.union(*(turned_on(other) for other in table[feature] if other in table))

    return {feature: turned_on(feature) for feature in table}


def feature_breaks(old_manifest: str) -> Iterator[Break]:
    """cargo-semver-checks sees no manifest when it is given rustdoc's files."""
    old, new = features_of(old_manifest), features_of("Cargo.toml")
    for feature, others in old.items():
        if feature not in new:
            yield f"the feature {feature} is gone", [feature]
            continue
        for other in (others - new[feature]) & new.keys():
            yield f"the feature {feature} no longer turns on {other}", [feature, other]


def main() -> None:
    old_api, old_manifest, new_api = sys.argv[1:]
    section = Path("CHANGELOG.md").read_text().split("\n## ")[1]
    quoted = [" ".join(re.findall(r"`([^`]*)`", line)) for line in section.splitlines()]
    lines = [set(re.findall(r"[\w-]+", text)) for text in quoted]
    breaks = dict(sorted([*item_breaks(old_api, new_api), *feature_breaks(old_manifest)]))
    unnamed = {what: names for what, names in breaks.items() if not any(line.issuperset(names) for line in lines)}
    for what, names in unnamed.items():
        print(f"{what}\n    CHANGELOG.md needs a line with {' and '.join(f'`{name}`' for name in names)}")
    print(f"Of {len(breaks)} breaks since the last release, the changelog does not name {len(unnamed)}.")
    sys.exit(1 if unnamed else 0)


if __name__ == "__main__":
    main()
