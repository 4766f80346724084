"""Runs the command line as `python -m cbcdmon`."""

import sys

from cbcdmon.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
