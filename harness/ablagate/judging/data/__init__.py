"""Evidence to exact estimates."""
