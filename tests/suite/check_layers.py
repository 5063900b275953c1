"""Checks that the folders of src include one way only: each from itself and from the rows above its own."""

import re
import sys
from pathlib import Path
from typing import Iterator

ROWS = [["base"], ["resp", "ring"], ["config", "net"], ["routing"], ["proxy"], ["fleet"], ["admin"], ["cli"]]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]*)')


def faults(source: Path) -> Iterator[str]:
    for path in sorted(source.rglob("*.[ch]")):
        folder = path.relative_to(source).parts[0]
        if folder not in ROW_OF:
            yield f"{path}: {folder} has no row in {Path(__file__).name}"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            # <net/if.h> is the system's, whatever our folders are called.
            if not match or (match[1] == "<" and not (source / match[2]).exists()):
                continue
            included = match[2].split("/")[0]
            if included not in ROW_OF or ".." in match[2]:
                yield f'{path}:{number}: write "{match[2]}" as "folder/file.h"'
            elif included != folder and ROW_OF[included] >= ROW_OF[folder]:
                yield f"{path}:{number}: {folder} may not include from {included}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
