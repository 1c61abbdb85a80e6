"""Stands in for a real program: each rank says where it is, and one role fetches something from another."""

import os
import socket
import sys
import time

env = os.environ
me = f"{env['ROTA_ROLE']} {env['ROTA_ROLE_RANK']} on {env['ROTA_NODE']} in rack {env['ROTA_DOMAIN_RACK']}"


def listen(callers: str) -> None:
    """A role's address is that of its first rank."""
    if env["ROTA_ROLE_RANK"] != "0":
        return
    with socket.create_server((env["MASTER_ADDR"], int(env["MASTER_PORT"]))) as server:
        for _ in env[f"ROTA_NODE_LIST_{callers}"].split(","):
            connection, _ = server.accept()
            with connection, connection.makefile() as request:
                print(f"Served {request.readline().strip()}.")
                connection.sendall(f"{me}\n".encode())


def call(role: str) -> None:
    while True:
        try:
            connection = socket.create_connection((env[f"ROTA_ADDR_{role}"], int(env[f"ROTA_PORT_{role}"])))
            break
        except ConnectionRefusedError:  # the roles start together, but one may be ready sooner
            time.sleep(0.05)
    with connection, connection.makefile() as answer:
        connection.sendall(f"{me}\n".encode())
        print(f"Got {env['SUBJECT']} from {answer.readline().strip()}.")


if __name__ == "__main__":
    print(f"I am {me}, with GPUs {env['CUDA_VISIBLE_DEVICES']}.")
    {"listen": listen, "call": call}[sys.argv[1]](sys.argv[2].upper())
