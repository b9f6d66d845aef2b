"""What the package asks of the system: safe writes, threads and late imports."""
