"""Stream coders for positions."""
