"""From the arrays of one chunk to its streams, and back. `table.py` lists the coders."""
