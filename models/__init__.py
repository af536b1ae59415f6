"""The studied systems: ordinary user code that sees only the public API of ablagate."""
