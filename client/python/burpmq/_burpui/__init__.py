"""Burp-UI's `zmq` backend. _burpmq_finder hands it to Burp-UI; nothing here is public."""
