"""Reading, writing, converting and repairing files chunk by chunk, in memory that does not grow with the cloud."""
