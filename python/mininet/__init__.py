"""Mininet's Python interface, on top of a testbed lab.

`testbed python SCRIPT` starts an empty lab, and runs the script inside it. Each node and link that
the script makes becomes an edit of that lab; `_lab` sends those. The modules without an underscore
have Mininet's names, as do their classes, methods and arguments.
"""
