// What the server scenarios of @modelcontextprotocol/conformance expect, on the official SDK.
// Usage: conformance-server.cjs stdio|http|ws
const { randomUUID } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const { Server } = require("@modelcontextprotocol/sdk/server/index.js");
const types = require("@modelcontextprotocol/sdk/types.js");

const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const wav = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=";
const text = (text) => ({ type: "text", text });
const image = { type: "image", mimeType: "image/png", data: png };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded." } });
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

async function elicit(extra, message, properties) {
  const params = { message, requestedSchema: { type: "object", properties } };
  return [text(JSON.stringify(await extra.sendRequest({ method: "elicitation/create", params }, types.ElicitResultSchema)))];
}

async function notifyThrice(extra, method, params) {
  for (const step of [0, 50, 100]) {
    await extra.sendNotification({ method, params: params(step) });
    await sleep(50);
  }
  return [text("Done.")];
}

const tools = {
  test_simple_text: () => [text("Plain.")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", mimeType: "audio/wav", data: wav }],
  test_embedded_resource: () => [embedded("test://embedded-resource")],
  test_multiple_content_types: () => [text("Mixed."), image, embedded("test://mixed-content-resource")],
  test_error_handling: () => [text("It failed.")],
  test_tool_with_logging: (_, extra) => notifyThrice(extra, "notifications/message", (step) => ({ level: "info", data: `At ${step}` })),
  test_tool_with_progress: (_, extra) =>
    notifyThrice(extra, "notifications/progress", (progress) => ({ progressToken: extra._meta.progressToken, progress, total: 100 })),
  test_sampling: async ({ prompt }, extra) => {
    const params = { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 };
    const answer = await extra.sendRequest({ method: "sampling/createMessage", params }, types.CreateMessageResultSchema);
    return [text(`LLM response: ${answer.content.text}`)];
  },
  test_elicitation: ({ message }, extra) => elicit(extra, message, { username: { type: "string" }, email: { type: "string" } }),
  test_elicitation_sep1034_defaults: (_, extra) =>
    elicit(extra, "Check these", {
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  test_elicitation_sep1330_enums: (_, extra) =>
    elicit(extra, "Choose", {
      untitledSingle: { type: "string", enum: ["option1", "option2", "option3"] },
      titledSingle: { type: "string", oneOf: titled("value1", "value2", "value3") },
      legacyEnum: { type: "string", enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: { type: "string", enum: ["option1", "option2", "option3"] } },
      titledMulti: { type: "array", items: { anyOf: titled("value1", "value2", "value3") } },
    }),
};

const prompts = {
  test_simple_prompt: () => [text("Plain.")],
  test_prompt_with_arguments: ({ arg1, arg2 }) => [text(`arg1='${arg1}', arg2='${arg2}'`)],
  test_prompt_with_embedded_resource: ({ resourceUri }) => [embedded(resourceUri), text("Read it.")],
  test_prompt_with_image: () => [image, text("Look.")],
};

function read(uri) {
  return uri === "test://static-binary" ? { uri, mimeType: "image/png", blob: png } : { uri, mimeType: "text/plain", text: `Data of ${uri}` };
}

function createServer() {
  const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} };
  const server = new Server({ name: "conformance-fixture", version: "1.0.0" }, { capabilities });
  const on = (kind, handler) => server.setRequestHandler(types[`${kind}RequestSchema`], ({ params }, extra) => handler(params, extra));
  const listed = (names, more) => names.map((name) => ({ name, description: name, ...more(name) }));
  on("ListTools", () => ({ tools: listed(Object.keys(tools), () => ({ inputSchema: { type: "object" } })) }));
  on("CallTool", async ({ name, arguments: args }, extra) => ({ content: await tools[name](args, extra), isError: name === "test_error_handling" }));
  on("ListPrompts", () => ({ prompts: listed(Object.keys(prompts), () => ({})) }));
  on("GetPrompt", ({ name, arguments: args }) => ({ messages: prompts[name](args).map((content) => ({ role: "user", content })) }));
  on("ListResources", () => ({ resources: listed(["static-text", "static-binary"], (name) => ({ uri: `test://${name}` })) }));
  on("ReadResource", ({ uri }) => ({ contents: [read(uri)] }));
  on("Subscribe", () => ({}));
  on("Unsubscribe", () => ({}));
  on("Complete", () => ({ completion: { values: ["paris"] } }));
  return server;
}

const transports = {
  stdio() {
    const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
    createServer().connect(new StdioServerTransport());
  },
  http() {
    const { createMcpExpressApp } = require("@modelcontextprotocol/sdk/server/express.js");
    const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
    const sessions = new Map();
    const app = createMcpExpressApp();
    app.all("/mcp", async (request, response) => {
      let transport = sessions.get(request.headers["mcp-session-id"]);
      if (!transport) {
        transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized: (id) => sessions.set(id, transport) });
        await createServer().connect(transport);
      }
      await transport.handleRequest(request, response, request.body);
    });
    app.listen();
  },
  // The SDK has a WebSocket client and no server, so this is that client's mirror image.
  ws() {
    const { WebSocketServer } = require("ws");
    new WebSocketServer({ port: 0 }).on("connection", (socket) => {
      if (socket.protocol !== "mcp") return socket.close(1002);
      const transport = {
        start: async () => socket.on("message", (data) => transport.onmessage(types.JSONRPCMessageSchema.parse(JSON.parse(data)))),
        send: async (message) => socket.send(JSON.stringify(message)),
        close: async () => socket.close(),
      };
      createServer().connect(transport);
    });
  },
};
transports[process.argv[2]]();
