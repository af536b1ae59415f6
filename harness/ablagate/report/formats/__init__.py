"""One module for each format that lays out the report model."""
