"""The column coder: any array as columns of integers, each predicted from nearby rows and from other columns.

From the outside in: `field` writes an array's stream, which holds one of the `trees` for each column. A tree's leaves
are coded by `numbers` or `labels`, from what the `context` offers. Their cheaper twins are in `quick`. All of that is
the format (spec/columns.md and spec/paces.md). `planning` chooses the trees, and is the encoder's own business.
"""
