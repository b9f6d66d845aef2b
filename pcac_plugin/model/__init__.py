"""What every layer speaks of: the cloud, the options, boxes and errors."""
