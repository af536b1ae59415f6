"""What torch's operators did: their matrix work, and their names."""
