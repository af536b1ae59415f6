"""What runs inside a trial's process.

It uses only the standard library, because a command may run under another interpreter.
"""
