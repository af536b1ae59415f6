"""The parts of a report, each from a verdict to blocks."""
