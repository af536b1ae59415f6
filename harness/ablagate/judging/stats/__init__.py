"""Confidence bounds on estimates."""
