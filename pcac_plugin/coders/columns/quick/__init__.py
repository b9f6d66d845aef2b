"""The coders of the quick pace, in place of `numbers` and `labels`: some per cent larger, and three times as fast."""
