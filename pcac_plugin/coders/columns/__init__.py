"""Arrays of any dtype as columns of small integers, exactly, and rounding where it is asked for."""
