"""`python -m tfsparse`."""

from tfsparse.cli import main

main()
