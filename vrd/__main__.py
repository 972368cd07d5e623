"""`python -m vrd` is the `vrd` command."""

from vrd.cli.main import run

if __name__ == "__main__":
    run()
