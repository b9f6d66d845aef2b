"""How the encoder chooses among the ways to code a column. A decoder needs none of this."""
