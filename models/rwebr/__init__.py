"""Retrieval-warmed energy-based reasoning (RW-EBR) on graph connectivity and Sudoku."""
