"""Any array as columns of integers, exactly. The exact coders share this, so it needs only NumPy (spec/fields.md)."""
