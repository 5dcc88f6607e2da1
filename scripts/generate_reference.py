"""Generate the reference of keys, commands and the Python interface, into docs/reference/ or the folder given."""

import sys
from pathlib import Path

from reference import commands, keys, python_api

PAGES = {"keys.md": keys, "commands.md": commands, "python-api.md": python_api}
NOTICE = "<!-- Generated from the code by scripts/generate_reference.py. Edit the code, and run `make generated`. -->"


def main() -> None:
    root = Path(__file__).resolve().parent.parent
    out = Path(sys.argv[1]) if len(sys.argv) > 1 else root / "docs" / "reference"
    for name, page in PAGES.items():
        text = "\n\n".join([*page.blocks(), NOTICE])
        (out / name).write_text(f"{text}\n", encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
