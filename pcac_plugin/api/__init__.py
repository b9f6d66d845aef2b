"""The calls that users make. They choose between .pcac and the other formats."""
