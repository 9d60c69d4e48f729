"""The entry point for `python -m autoimb`."""

from autoimb.cli import main

main()
