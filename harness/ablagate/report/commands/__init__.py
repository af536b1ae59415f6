"""What commands print besides a verdict."""
