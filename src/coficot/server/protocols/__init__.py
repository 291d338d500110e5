"""The protocols that clients speak. Each adapter translates to and from Chat Completions."""
