"""The library for users' detection scripts. It imports only the standard library."""
