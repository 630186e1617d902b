"""The same as `bidaf train`. See --help."""

import sys

from qa.commands import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
