"""From a cloud to a .pcac file and back, chunk by chunk, in memory that does not grow with the cloud."""
