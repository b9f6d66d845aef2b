"""A decoder of .pcac files that follows the specification page by page. Start reading at `container.decode`."""
