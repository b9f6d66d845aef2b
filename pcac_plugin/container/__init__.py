"""The bytes of a .pcac file around its coded streams (spec/container.md)."""
