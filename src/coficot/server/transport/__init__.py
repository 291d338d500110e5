"""HTTP itself: responses, and connections whose clients misbehave."""
