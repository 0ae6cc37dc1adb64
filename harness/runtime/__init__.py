"""The process and its machine: devices, memory, precision, random numbers, signals and faults."""
