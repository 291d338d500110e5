"""Running an operation over many inputs, with resume, caps, progress, workers and Ray."""
