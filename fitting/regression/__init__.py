"""The experimenter's model: formulas, priors and group terms, or a NumPyro program."""
