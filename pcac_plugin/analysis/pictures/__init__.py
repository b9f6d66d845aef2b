"""Pictures of clouds and of rate against quality. None of them needs a display."""
