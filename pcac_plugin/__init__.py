"""Store point clouds exactly, or with chosen colour loss, in the .pcac format."""
