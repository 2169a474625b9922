// A server that speaks only 2026-07-28, on version 2 of the official SDK.
// Usage: modern-server.cjs stdio|http
const http = require("node:http");
const { Readable } = require("node:stream");
const { McpServer, acceptedContent, createMcpHandler, fromJsonSchema, inputRequired } = require("@modelcontextprotocol/server");
const { serveStdio } = require("@modelcontextprotocol/server/stdio");

const said = (text) => ({ content: [{ type: "text", text }] });

function createServer() {
  const server = new McpServer({ name: "modern-fixture", version: "1.0.0" });
  const inputSchema = fromJsonSchema({ type: "object", properties: { message: { type: "string", "x-mcp-header": "Message" } } });
  server.registerTool("echo", { inputSchema }, ({ message }) => said(`Echo: ${message}`));
  server.registerTool("test_elicitation", { inputSchema }, ({ message }, context) => {
    const answer = acceptedContent(context.mcpReq.inputResponses, "who");
    if (answer) return said(JSON.stringify(answer));
    const requestedSchema = { type: "object", properties: { username: { type: "string" } } };
    return inputRequired({ inputRequests: { who: inputRequired.elicit({ message, requestedSchema }) } });
  });
  return server;
}

if (process.argv[2] === "stdio") {
  serveStdio(createServer, { legacy: "reject" });
} else {
  const handler = createMcpHandler(createServer, { legacy: "reject" });
  const bridge = async (incoming, outgoing) => {
    const { method, headers, url } = incoming;
    const body = method === "POST" ? Readable.toWeb(incoming) : undefined;
    const response = await handler.fetch(new Request(`http://${headers.host}${url}`, { method, headers, body, duplex: "half" }));
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    Readable.from(response.body ?? []).pipe(outgoing);
  };
  http.createServer(bridge).listen();
}
