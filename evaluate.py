"""The same as `bidaf evaluate`. See --help."""

import sys

from qa.commands import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
