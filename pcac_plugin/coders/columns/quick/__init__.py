"""The coders that a quick stream has in place of `numbers` and `labels`: a few per cent larger, and much faster."""
