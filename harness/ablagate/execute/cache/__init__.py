"""Finished trials, what each depends on, and when one may be reused."""
