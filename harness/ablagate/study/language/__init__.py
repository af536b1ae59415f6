"""The language of gates: its syntax tree, its parser, and what it can never satisfy."""
