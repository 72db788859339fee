"""What runs inside a measured process, and what the driver shares with it.

It needs only the standard library, so that today's harness runs in an old environment.
"""
