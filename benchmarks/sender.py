"""Posts from many connections at once, with little CPU of its own."""

import asyncio
import re
import time
from contextlib import suppress

CONNECTIONS = 50


def build_request(path, headers, body):
    headers = headers | {"Host": "localhost", "Content-Type": "application/json", "Content-Length": len(body)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body


def send_all(port, requests, after_each=lambda acknowledged: None):
    """Return the duration of each acknowledged request in seconds, by its number."""
    acknowledged, waiting = {}, iter(requests.items())

    async def run_connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with suppress(OSError, asyncio.IncompleteReadError):
            for number, data in waiting:
                started = time.perf_counter()
                writer.write(data)
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: (\d+)", head)
                await reader.readexactly(int(length[1]) if length else 0)
                if head.startswith(b"HTTP/1.1 2"):
                    acknowledged[number] = time.perf_counter() - started
                    after_each(acknowledged)
        writer.close()

    async def run_connections():
        await asyncio.gather(*(run_connection() for _ in range(min(CONNECTIONS, len(requests)))))

    asyncio.run(run_connections())
    return acknowledged
