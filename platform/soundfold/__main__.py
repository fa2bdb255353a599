"""`python -m soundfold`."""

from soundfold.cli import main

main()
