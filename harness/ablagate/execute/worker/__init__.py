"""Start trials' processes on one machine, and clean up after them."""
