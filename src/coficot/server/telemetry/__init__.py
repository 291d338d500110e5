"""What the operator sees of each request: a log line, metrics, a span and a stored trace."""
