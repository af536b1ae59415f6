"""Sign, store and verify; the closure rules."""
