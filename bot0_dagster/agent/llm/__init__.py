"""Sends model requests: size estimates, pricing, budget reservations, and reply and error handling."""
