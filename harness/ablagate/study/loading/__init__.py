"""A study's files to its plan, with errors that name file, line and fix."""
