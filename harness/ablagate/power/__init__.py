"""Forecasts of a study's outcome, from a pilot."""
