"""Lets `python -m trainstack` run the command line."""

from trainstack.cli.main import main

main()
