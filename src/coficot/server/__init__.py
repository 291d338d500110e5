"""The OpenAI-compatible endpoint behind `coficot serve`. See docs/server.md.

Start at `endpoint.py`, which takes a request from admission to its reply. Only an `Adapter`, such
as `chat_completions.py`, knows the protocol that the client speaks.
"""
