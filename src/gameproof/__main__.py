"""Run the command line with `python -m gameproof`."""

from gameproof.cli import main

if __name__ == "__main__":
    main()
