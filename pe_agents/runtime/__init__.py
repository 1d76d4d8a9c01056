"""The process around a run: its libraries, devices, traced programs, seeds and signals."""
