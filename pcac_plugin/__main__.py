"""`python -m pcac_plugin`: the same as `pcac`."""

from pcac_plugin.cli import main

if __name__ == "__main__":
    main()
