"""The official Python client, driven in the same way as official.ts."""

import json
import os
import ssl
import sys

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


def transport(server):
    if "url" not in server:
        return StdioServerParameters(**server)
    tls = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
    http = httpx2.AsyncClient(headers=server["headers"], verify=tls, timeout=60, trust_env=False)
    return streamable_http_client(server["url"], http_client=http)


async def main(server, mode):
    async with Client(transport(json.loads(server)), mode=mode) as client:
        await client.list_tools()
        print(json.dumps(client.protocol_version), flush=True)
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            result = await client.call_tool(**json.loads(line))
            print(result.model_dump_json(by_alias=True), flush=True)


anyio.run(main, *sys.argv[1:])
