"""What a fit records, and how it is written to disk."""
