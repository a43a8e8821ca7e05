// Usage: node client.mjs SDK_FOLDER CALLS COMMAND...
// Prints all that the TypeScript SDK learns from a server, as JSON.
const [folder, calls, command, ...args] = process.argv.slice(2);
const load = (name) => import(`${folder}/dist/esm/${name}.js`);
const [{ Client }, { StdioClientTransport }, types] = await Promise.all(["client/index", "client/stdio", "types"].map(load));

const client = new Client({ name: "test", version: "1" }, { capabilities: { roots: {}, sampling: {}, elicitation: {} } });
client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: [{ uri: `file://${process.cwd()}` }] }));
client.setRequestHandler(types.ElicitRequestSchema, () => ({ action: "decline" }));
client.setRequestHandler(types.CreateMessageRequestSchema, () => ({
  model: "none",
  role: "assistant",
  content: { type: "text", text: "sampled" },
}));
await client.connect(new StdioClientTransport({ command, args }));

const attempt = (promise) => promise.catch((error) => ({ code: error.code }));
const capabilities = client.getServerCapabilities();
const seen = { capabilities, server: client.getServerVersion(), instructions: client.getInstructions(), calls: [] };
if (capabilities.logging) {
  seen.level = await client.setLoggingLevel("error");
}
for (const list of ["listTools", "listPrompts", "listResources", "listResourceTemplates"]) {
  seen[list] = await attempt(client[list]());
}
for (const call of JSON.parse(calls)) {
  // The SDK drops progress that arrives together with the result, so only the first is certain.
  const progress = [];
  const result = await attempt(client.callTool(call, undefined, { onprogress: (step) => progress.push(step) }));
  seen.calls.push({ result, progress: progress[0] });
}
console.log(JSON.stringify(seen));
await client.close();
