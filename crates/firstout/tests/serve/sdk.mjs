// Drives a daemon with @qwen-code/sdk, found from the current directory.
// Usage: node sdk.mjs SCENARIO URL TOKEN ANSWER
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const { DaemonClient, DaemonSessionClient, asKnownDaemonEvent } = createRequire(`${process.cwd()}/`)("@qwen-code/sdk/daemon");
const [scenario, baseUrl, token, answer] = process.argv.slice(2);
const client = new DaemonClient({ baseUrl, token });

// The SDK has no schema for these, and passes them on as they are.
const UNTYPED = ["replay_complete", "prompt_cancelled", "agent_notification"];

const text = (words) => ({ prompt: [{ type: "text", text: words }] });
const create = () => DaemonSessionClient.createOrAttach(client, { sessionScope: "thread" });
const said = (events) =>
  events
    .map((event) => event.data.update)
    .filter((update) => update?.sessionUpdate === "agent_message_chunk")
    .map((update) => update.content.text);

async function until(stream, matches) {
  const events = [];
  for (;;) {
    const { value, done } = await stream.next();
    assert(!done, `the stream ended after ${JSON.stringify(events.at(-1))}`);
    assert(UNTYPED.includes(value.type) || asKnownDaemonEvent(value), `unknown to the SDK: ${JSON.stringify(value)}`);
    assert.notEqual(value.type, "turn_error", JSON.stringify(value));
    events.push(value);
    if (typeof matches === "string" ? value.type === matches : matches(value)) return events;
  }
}

async function chat() {
  assert.equal((await client.health()).status, "ok");
  const { workspaceCwd } = await client.capabilities();
  const session = await create();

  // With no subscription, the SDK posts first and then replays.
  assert.equal((await session.prompt(text("hello"))).stopReason, "end_turn");
  let stream = session.events();
  assert.deepEqual(said(await until(stream, "replay_complete")), ["hi"]);

  const asking = session.prompt(text("ask"));
  const { requestId } = (await until(stream, "permission_request")).at(-1).data;
  const vote = { outcome: { outcome: "selected", optionId: "allow" } };
  assert.equal(await session.respondToPermission(requestId, vote), true);
  assert.equal(await session.respondToSessionPermission(requestId, vote), false);
  assert.deepEqual(JSON.parse(said(await until(stream, "turn_complete"))[0]).result, vote);
  assert.equal((await asking).stopReason, "end_turn");

  // The turn is cancelled while the client is away, and the reconnect brings exactly what it missed.
  // The SDK counts an event as seen once the next is asked for, so the last one comes again.
  await session.submitPrompt(text("wait"));
  const last = (await until(stream, (event) => said([event]).length > 0)).at(-1);
  await stream.return();
  await session.cancel();
  stream = session.events();
  const missed = (await until(stream, "turn_complete")).filter((event) => event.id);
  assert.deepEqual(missed[0], last);
  assert.deepEqual(missed.map((event) => event.type), ["session_update", "prompt_cancelled", "turn_complete"]);
  assert.equal(missed[2].data.stopReason, "cancelled");

  await session.submitPrompt(text("burst"));
  assert.deepEqual(said(await until(stream, "turn_complete")), Array.from({ length: 20_000 }, (_, n) => `${n}`));

  assert.equal((await client.setSessionApprovalMode(session.sessionId, "plan")).previous, "default");
  await session.setModel("large");
  await until(stream, "model_switched");
  assert.equal((await session.heartbeat()).clientId, session.clientId);
  assert.equal((await session.context()).state.models.currentModelId, "large");
  assert.equal((await client.listWorkspaceSessions(workspaceCwd))[0].sessionId, session.sessionId);
  assert.equal((await client.daemonStatus("full")).full.sessions.length, 1);

  const second = await DaemonSessionClient.load(client, session.sessionId);
  assert.equal(said(second.replaySnapshot.compactedReplay)[0], "hi");
  await second.detach();
  await session.close();
  await until(stream, "session_closed");
  assert((await stream.next()).done);
}

// A turn, and then each ability that the daemon claims for this agent.
async function agent() {
  const session = await create();
  const stream = session.events();
  await until(stream, "replay_complete");
  const turn = session.prompt(text("Say something."));
  assert.equal(said(await until(stream, "turn_complete")).join(""), answer);
  assert.equal((await turn).stopReason, "end_turn");

  const { features, workspaceCwd } = await client.capabilities();
  for (const tag of ["session_load", "session_approval_mode_control", "session_set_model"]) assert(features.includes(tag), tag);
  const { state } = await session.context();
  const option = (category) => state.configOptions.find((option) => option.category === category).currentValue;
  await client.setSessionApprovalMode(session.sessionId, state.modes?.currentModeId ?? option("mode"));
  await session.setModel(state.models?.currentModelId ?? option("model"));
  assert.equal((await client.listWorkspaceSessions(workspaceCwd))[0].sessionId, session.sessionId);
  await session.close();
  await until(stream, "session_closed");

  const loaded = await DaemonSessionClient.load(client, session.sessionId);
  // qwen replays its usage as an empty chunk.
  assert.deepEqual(said(loaded.replaySnapshot.compactedReplay).filter(Boolean), [answer]);
  assert.equal((await loaded.prompt(text("And again."))).stopReason, "end_turn");
  await loaded.close();
}

setTimeout(() => assert.fail("the scenario hangs"), 300_000).unref();
await { chat, agent }[scenario]();
console.log("done");
