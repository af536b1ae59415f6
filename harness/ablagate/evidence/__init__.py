"""What a trial leaves behind: results and measurements."""
