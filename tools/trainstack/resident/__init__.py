"""The programs that live on a cluster: the watchdog, the recorder and a team's log keeper.

A bundle carries the text of these files, and a plain image of Python runs them as the package `resident`.
So they use only the standard library of Python 3.11, and import each other by relative names.
"""
