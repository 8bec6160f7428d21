#!/usr/bin/env python3
"""The BIDS App's entry point: the same program as ``pedecure``."""

import sys

from pedecure.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
