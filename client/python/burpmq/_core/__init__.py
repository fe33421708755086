"""The client's side of docs/protocol.md, with no I/O and no clock.

A driver passes in the time and the frames that have arrived, and sends those in each link's outbox.
"""
