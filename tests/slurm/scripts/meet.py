"""meet.py LABEL=ADDRESS...: task 1 calls task 0 at each address, and prints who answered."""

import os
import socket
import sys
import time

PORT = 29400
addresses = dict(argument.split("=") for argument in sys.argv[1:])


def call(address):
    for _ in range(200):
        try:
            return socket.create_connection((address, PORT), timeout=20)
        except ConnectionRefusedError:
            time.sleep(0.1)
    sys.exit(f"nobody listens at {address}")


if os.environ["SLURM_PROCID"] == "0":
    with socket.create_server(("", PORT)) as server:
        server.settimeout(30)
        for _ in addresses:
            with server.accept()[0] as caller:
                caller.sendall(socket.gethostname().encode())
else:
    for label, address in addresses.items():
        with call(address) as connection:
            print(f"{label}: {socket.gethostname()} reached {connection.makefile().read()}")
