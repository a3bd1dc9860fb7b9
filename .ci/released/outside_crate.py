"""Lays out a released commit's examples and API tests as a crate that depends on this checkout."""

import json
import shutil
import subprocess
import tomllib
from pathlib import Path
from typing import Any

Table = dict[str, Any]

CHECKOUT = Path(__file__).resolve().parents[2]
RELEASED_FILES = ["examples", "tests/api", "tests/support", "tests/corpus", "tests/fixtures", "tests/slips"]
# Both crates build into one target directory, where their examples need different names.
EXAMPLE_PREFIX = "released-"


def git(*args: str) -> bytes:
    return subprocess.check_output(["git", *args], cwd=CHECKOUT)


def released_manifest(commit: str) -> Table:
    return tomllib.loads(git("show", f"{commit}:Cargo.toml").decode())


def current_manifest() -> Table:
    return tomllib.loads((CHECKOUT / "Cargo.toml").read_text())


def create(commit: str) -> Path:
    """Writes the crate, and returns its folder. The files keep the commit's time, so Cargo can reuse a build."""
    folder = CHECKOUT / "target/released" / commit
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    files = git("ls-tree", "--name-only", commit, *RELEASED_FILES).decode().split()
    subprocess.run(["tar", "-x"], cwd=folder, input=git("archive", commit, *files), check=True)
    shutil.copy(CHECKOUT / "Cargo.lock", folder)

    released, current = released_manifest(commit), current_manifest()
    manifest = {
        "workspace": {},
        "package": {"name": "released", "edition": released["package"]["edition"], "autoexamples": False},
        "features": {name: [f"k8s-enc/{name}"] for name in released["features"]},
        "dependencies": dependencies(released, current),
        "example": [example_target(folder, example) for example in released["example"]],
        "profile": current["profile"],
    }
    (folder / "Cargo.toml").write_text("".join(f"{key} = {to_toml(value)}\n" for key, value in manifest.items()))
    return folder


def dependencies(released: Table, current: Table) -> Table:
    """All that the released code could name.

    The workspace's dependencies and their features are added, because Cargo reuses the build of a
    crate only if the same features are on.
    """
    merged: Table = {}
    program = tomllib.loads((CHECKOUT / "cli/Cargo.toml").read_text())
    manifests = (program, current, released)
    for table in (manifest[kind] for manifest in manifests for kind in ("dependencies", "dev-dependencies")):
        for name, given in table.items():
            wanted = {"version": given} if isinstance(given, str) else given
            entry = merged.setdefault(name, {"default-features": False, "features": []})
            entry["version"] = wanted.get("version")
            entry["default-features"] |= wanted.get("default-features", True)
            entry["features"] += wanted.get("features", [])
    merged["k8s-enc"] = {"path": str(CHECKOUT), "default-features": False}
    return merged


def example_target(folder: Path, example: Table) -> Table:
    name = example["name"]
    source = f"examples/{name}/main.rs" if (folder / "examples" / name).is_dir() else f"examples/{name}.rs"
    return {**example, "name": EXAMPLE_PREFIX + name, "path": source}


def to_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {to_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
