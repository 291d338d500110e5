"""The endpoint behind `coficot serve`. See docs/server.md.

Start at `endpoint.py`, which takes a request from admission to its reply, by `vote.py` or
`relay.py`. Inside, requests and replies have the shape of Chat Completions: only an adapter in
`protocols/` knows what the client speaks.
"""
