"""Whether a request is voted on, and as what task."""

from coficot.server.routing.route import Route, choose_route

__all__ = ["Route", "choose_route"]
