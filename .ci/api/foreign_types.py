#!/usr/bin/env python3
"""Fails if a type or a trait of a crate other than `bytes`, `arbitrary` and `proptest` is in the public API.

    foreign_types.py RUSTDOC_JSON
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ALLOWED = {"k8s_enc", "alloc", "bytes", "core", "std"}

# Each has a feature of its own, whose purpose is to implement that crate's traits.
ADAPTED = {"arbitrary", "proptest"}


def mentioned_ids(node: Any) -> Iterator[int]:
    if isinstance(node, dict):
        if "path" in node and "id" in node:
            yield node["id"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from mentioned_ids(child)


def is_our_own(item: Any) -> bool:
    """Other crates' blanket impls and the auto traits are listed for every type."""
    impl = item["inner"].get("impl", {})
    return item["crate_id"] == 0 and not impl.get("blanket_impl") and not impl.get("is_synthetic")


def main() -> None:
    api = json.loads(Path(sys.argv[1]).read_text())
    faults = []
    for item in filter(is_our_own, api["index"].values()):
        for id_ in mentioned_ids(item["inner"]):
            path = api["paths"].get(str(id_), {}).get("path", ["k8s_enc"])
            if path[0] not in ALLOWED | ADAPTED:
                faults.append(f"{item['span']['filename']}:{item['span']['begin'][0]}: {'::'.join(path)} is public")
    if faults:
        sys.exit("\n".join(sorted(faults)))


if __name__ == "__main__":
    main()
