import asyncio
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request

from bot0_dagster.common import limits
from bot0_dagster.web.spool import Body, Spool


def test_a_full_spool_evicts_the_stalled_body_and_accepts_the_new_one(tmp_path):
    spool = Spool(tmp_path, max_total_bytes=limits.MB)

    async def receive_body(size, is_complete):
        messages = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": bytes(size), "more_body": not is_complete})
        with Body(spool) as body, suppress(HTTPException):
            await body.receive(Request({"type": "http", "headers": []}, messages.get))
            return len(body.read_all())

    async def receive_both():
        stalled = asyncio.create_task(receive_body(900_000, is_complete=False))
        await asyncio.sleep(0)
        [body] = spool.incomplete
        body.started_at -= 60
        return await receive_body(900_000, is_complete=True), await asyncio.wait_for(stalled, 15)

    new_size, stalled_size = asyncio.run(receive_both())
    assert new_size == 900_000
    assert stalled_size is None
    assert spool.total_bytes == 0
