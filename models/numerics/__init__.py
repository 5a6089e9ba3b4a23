"""How code is compiled and run, and elementary functions that compile well."""
