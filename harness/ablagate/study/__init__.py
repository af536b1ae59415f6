"""YAML to a validated plan."""
