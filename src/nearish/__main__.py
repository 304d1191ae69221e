"""`python -m nearish`."""

from nearish.cli import main

main()
