"""Range coding."""
