// Makes tool calls with the official SDK's client, and prints what it saw as JSON.
// Usage: client.cjs legacy|2026-07-28 '{"TOOL": ARGUMENTS, …}' URL|COMMAND…
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

async function main([era, calls, command, ...args]) {
  const client = new Client(
    { name: "sdk-client", version: "1.0.0" },
    { capabilities: { sampling: {}, elicitation: { form: {} } }, versionNegotiation: { mode: era === "legacy" ? era : { pin: era } } },
  );
  const seen = { progress: 0, results: {} };
  client.setRequestHandler("sampling/createMessage", () => ({ role: "assistant", model: "scripted", content: { type: "text", text: "sampled" } }));
  client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { username: "elicited" } }));
  await client.connect(command.startsWith("http") ? new StreamableHTTPClientTransport(new URL(command)) : new StdioClientTransport({ command, args }));

  seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
  if (client.getServerCapabilities().prompts) seen.prompts = (await client.listPrompts()).prompts.map((prompt) => prompt.name);
  if (client.getServerCapabilities().resources) {
    const { resources } = await client.listResources();
    seen.resource = (await client.readResource({ uri: resources[0].uri })).contents[0].text;
  }
  // The SDK reports its own rounds of input as progress too, with no total.
  const onprogress = ({ total }) => total && seen.progress++;
  for (const [name, input] of Object.entries(JSON.parse(calls))) {
    const result = await client.callTool({ name, arguments: input }, { onprogress });
    seen.results[name] = result.content.map((block) => block.text).join("\n");
  }
  await client.close();
  console.log(JSON.stringify(seen));
}

main(process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exit(1);
});
