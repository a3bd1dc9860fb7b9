#!/usr/bin/env python3
"""Prints the library's manifest for a copy that has only its sources and `quickstart`.

Without the workspace and the dev-dependencies, nothing but the library's own floors decides the versions.
"""

import re
import sys
from pathlib import Path

DROPPED = ("[workspace.dependencies]", "[dev-dependencies]", "[profile")

manifest = re.sub(r"(?m)^(members|default-members|autoexamples) = .*", "", Path(sys.argv[1]).read_text())
tables = re.split(r"(?m)^(?=\[)", manifest)
print("".join(table for table in tables if not table.startswith(DROPPED)))
