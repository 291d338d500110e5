"""The peer for a relayed call: the same libraries as the endpoint, and none of its work.

python benchmarks/server_bare_proxy.py UPSTREAM --port=PORT
"""

import argparse
import asyncio

import aiohttp
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route


async def serve(upstream, port):
    async with aiohttp.ClientSession() as session:

        async def relay(request):
            body = await request.json()
            async with session.post(f"{upstream}/chat/completions", json=body) as reply:
                return JSONResponse(await reply.json())

        routes = [
            Route("/v1/chat/completions", relay, methods=["POST"]),
            Route("/v1/models", JSONResponse({})),
        ]
        config = uvicorn.Config(Starlette(routes=routes), port=port, access_log=False)
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("upstream")
    parser.add_argument("--port", type=int, required=True)
    options = parser.parse_args()
    asyncio.run(serve(options.upstream, options.port))
