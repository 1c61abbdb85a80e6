"""The process in which an actor keeps its manager: one without Ray's threads and signals, from which workers start."""

import os
import pickle
import socket
import sys

from rota._ensemble.host import serve
from rota._ensemble.remote.wire import CRASH, SocketMail


def main() -> None:
    os.set_inheritable(descriptor := int(sys.argv[1]), False)
    mail = SocketMail(socket.socket(fileno=descriptor))
    try:
        (spec,) = mail.first_frame()
        serve(pickle.loads(spec), mail)
    except Exception as error:
        mail.put(CRASH, f"{type(error).__name__}: {error}")
        raise


if __name__ == "__main__":
    main()
