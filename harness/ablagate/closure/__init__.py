"""What the ledger allows to run next."""
