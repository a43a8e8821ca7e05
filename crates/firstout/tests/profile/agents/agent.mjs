// A small ACP agent that restarts itself. Its variables say what it spends time on.
import { spawn, spawnSync } from "node:child_process";
import { createInterface } from "node:readline";

const env = process.env;

function burn(ms) {
  const before = process.cpuUsage();
  const usedMs = ({ user, system }) => (user + system) / 1000;
  while (usedMs(process.cpuUsage(before)) < Number(ms ?? 0));
}

function convertTools() {
  if (env.CHECK_MS) checkSchemas();
}

function checkSchemas() {
  const before = process.cpuUsage();
  while (process.cpuUsage(before).user < 1000 * env.CHECK_MS) JSON.parse(JSON.stringify(env));
}

function findRepository() {
  if (env.SLEEP) spawnSync("sleep", [env.SLEEP]);
}

function indexForever() {
  setInterval(() => burn(20), 0);
}

function send(message) {
  console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
}

async function answer({ sessionId, prompt }) {
  convertTools();
  const body = JSON.stringify({ model: env.OPENAI_MODEL, messages: [{ role: "user", content: prompt[0].text }] });
  const reply = await (await fetch(`${env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body })).json();
  const content = { type: "text", text: reply.choices[0].message.content };
  send({ method: "session/update", params: { sessionId, update: { sessionUpdate: "agent_message_chunk", content } } });
  return { stopReason: "end_turn" };
}

async function serve() {
  if (env.NODE_OPTIONS?.includes("own.cjs") && !globalThis.hasOwnPreload) process.exit(1);
  if (env.IMPORT) await import(env.IMPORT);
  if (env.INDEX) spawn(process.execPath, [process.argv[1], "index"], { stdio: "ignore" }).unref();
  if (env.KEY) new Function("burn", `(function ${env.KEY}() { burn(30); /${env.KEY}(a+)+b/.test("${env.KEY}" + "a".repeat(21)); })()`)(burn);
  // Like many agents, it outlives its input, and has no handler for the signal that ends it.
  if (env.LINGER) setInterval(() => {}, 1000);
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    if (method === "initialize") send({ id, result: { protocolVersion: 1 } });
    if (method === "session/prompt") send({ id, result: await answer(params) });
    if (method === "session/new") {
      findRepository();
      await new Promise((resolve) => setTimeout(resolve, env.INDEX ?? 0));
      send({ id, result: { sessionId: `s${id}` } });
    }
  }
}

function relaunch() {
  burn(env.LAUNCHER_MS);
  const { signal } = spawnSync(process.execPath, [process.argv[1], "serve"], { stdio: "inherit" });
  if (signal) process.kill(process.pid, signal);
}

await ({ serve, index: indexForever }[process.argv[2]] ?? relaunch)();
