// The official TypeScript client, driven by the tests: each line of input is a tool call, and each line
// of output its result. The argument is one server's entry from a client's config file.
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const server = JSON.parse(process.argv[2]);
const mode = process.argv[3] === "legacy" ? "legacy" : "auto";
const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode } });
await client.connect(
  server.url
    ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
    : new StdioClientTransport(server),
);
// With the tools listed, the client checks each result against its output schema.
await client.listTools();
console.log(JSON.stringify(client.getNegotiatedProtocolVersion()));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
}
await client.close();
