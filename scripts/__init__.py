"""Tools for working on the project. Only `cli`, the command line, is installed."""
