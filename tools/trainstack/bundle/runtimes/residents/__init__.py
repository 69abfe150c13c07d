"""The objects of the programs that live on a cluster. Their code is in the package `resident`.

program.py makes what each of them needs. watchdog.py, recorder.py and keeper.py add what is their own.
"""
