"""A quick stand-in for a slow likelihood, and the correction of its draws."""
