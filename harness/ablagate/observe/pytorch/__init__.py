"""The hooks into torch. Imported only after a trial has imported torch itself."""
