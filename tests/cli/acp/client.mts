// An editor built on the protocol's own SDK. It plays one working day against `lathe acp`, whose model is
// scripted in outside.rs, and holds each message that lathe sends to the SDK's JSON Schema.
//
// Usage, in the project: client.mjs LATHE MCP_SERVER_SCRIPT MCP_SERVER_FOLDER

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";

import * as acp from "@agentclientprotocol/sdk";
import { Ajv2020 } from "ajv/dist/2020.js";

type Definition = { "x-method"?: string };
type Message = { id?: unknown; method?: string; params?: unknown; result?: unknown; error?: unknown };

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==";

const [lathe, ...serverArguments] = process.argv.slice(2);
const place: acp.NewSessionRequest = {
  cwd: process.cwd(),
  mcpServers: [{ name: "ide", command: "bash", args: serverArguments, env: [] }],
};
const { agent: agentMethods, client: clientMethods } = acp.methods;

const schema: { $defs: Record<string, Definition> } = createRequire(import.meta.url)(
  "@agentclientprotocol/sdk/schema/v1/schema.json",
);
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema({ $defs: schema.$defs }, "acp");
let validMessages = 0;

function definitionOf(method: string | undefined, isResponse: boolean): string | undefined {
  const fits = ([name, definition]: [string, Definition]): boolean =>
    definition["x-method"] === method && name.endsWith("Response") === isResponse;
  return Object.entries(schema.$defs).find(fits)?.[0];
}

/** By its method, as the schema's root would accept any params as those of an extension. */
function validate(message: Message, methodsById: Map<unknown, string>): void {
  const [definition, body] = message.error
    ? ["Error", message.error]
    : message.method
      ? [definitionOf(message.method, false), message.params]
      : [definitionOf(methodsById.get(message.id), true), message.result];
  assert(ajv.validate(`acp#/$defs/${definition}`, body), `${ajv.errorsText()} in ${JSON.stringify(message)}`);
  validMessages += 1;
}

function watched(stream: acp.Stream): acp.Stream {
  const methodsById = new Map<unknown, string>();
  const tap = (look: (message: Message) => void): TransformStream<acp.AnyMessage, acp.AnyMessage> =>
    new TransformStream({
      transform(message, onward): void {
        look(message);
        onward.enqueue(message);
      },
    });
  const outgoing = tap(({ id, method }) => method && methodsById.set(id, method));
  outgoing.readable.pipeTo(stream.writable).catch(() => {});
  const readable = stream.readable.pipeThrough(tap((message) => validate(message, methodsById)));
  return { readable, writable: outgoing.writable };
}

class Editor {
  updates: acp.SessionUpdate[] = [];
  sessionId = "";
  onQuestion: (question: acp.RequestPermissionRequest) => Promise<acp.RequestPermissionOutcome> = () =>
    assert.fail("an unexpected permission request");
  onUpdate: (update: acp.SessionUpdate) => void = () => {};

  /** Starts lathe, does `work`, and checks that lathe ends well when its stdin closes. */
  async run(work: (agent: acp.ClientContext) => Promise<void>): Promise<void> {
    const child = spawn(lathe, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
    const exited = once(child, "exit");
    const output = Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>;
    await acp
      .client({ name: "outside-check" })
      .onNotification(clientMethods.session.update, ({ params }) => {
        this.updates.push(params.update);
        this.onUpdate(params.update);
      })
      .onRequest(clientMethods.session.requestPermission, async ({ params }) => ({
        outcome: await this.onQuestion(params),
      }))
      .connectWith(watched(acp.ndJsonStream(Writable.toWeb(child.stdin), output)), async (agent) => {
        const hello = await agent.request(agentMethods.initialize, { protocolVersion: acp.PROTOCOL_VERSION });
        assert.equal(hello.protocolVersion, acp.PROTOCOL_VERSION);
        assert(hello.agentCapabilities?.loadSession);
        await work(agent);
      });
    child.stdin.end();
    assert.deepEqual(await exited, [0, null]);
  }

  async prompt(agent: acp.ClientContext, text: string, ...more: acp.ContentBlock[]): Promise<acp.StopReason> {
    const prompt: acp.ContentBlock[] = [{ type: "text", text }, ...more];
    return (await agent.request(agentMethods.session.prompt, { sessionId: this.sessionId, prompt })).stopReason;
  }

  cancel(agent: acp.ClientContext): Promise<void> {
    return agent.notify(agentMethods.session.cancel, { sessionId: this.sessionId });
  }

  text(kind: "user_message_chunk" | "agent_message_chunk" | "agent_thought_chunk"): string {
    const textOf = (update: acp.SessionUpdate): string =>
      update.sessionUpdate === kind && update.content.type === "text" ? update.content.text : "";
    return this.updates.map(textOf).join("");
  }
}

async function firstSitting(editor: Editor, agent: acp.ClientContext): Promise<void> {
  const session = await agent.request(agentMethods.session.new, place);
  editor.sessionId = session.sessionId;
  assert.equal(session.modes?.currentModeId, "default");

  // To trust, the edit and the command.
  const picks: acp.PermissionOptionKind[] = ["allow_once", "allow_always", "reject_once"];
  editor.onQuestion = async ({ options }) => {
    const kind = picks.shift();
    return { outcome: "selected", optionId: options.find((option) => option.kind === kind)?.optionId ?? "" };
  };
  const attachments: acp.ContentBlock[] = [
    { type: "image", mimeType: "image/png", data: PNG },
    { type: "resource_link", name: "a.txt", uri: `file://${place.cwd}/a.txt` },
    { type: "resource", resource: { uri: "untitled:1", text: "an unsaved draft" } },
  ];
  assert.equal(await editor.prompt(agent, "Mend it", ...attachments), "end_turn");
  assert.deepEqual(picks, []);
  assert.equal(editor.text("agent_thought_chunk"), "Hmm.");
  assert.match(editor.text("agent_message_chunk"), /Looking\.[^]*Which colour\?/);
  const shown = editor.updates.flatMap((update) =>
    update.sessionUpdate === "tool_call_update" ? (update.content ?? []) : [],
  );
  const diff = { type: "diff", path: `${place.cwd}/a.txt`, oldText: "old\n", newText: "new\n" };
  assert.deepEqual(shown.filter((content) => content.type === "diff"), [diff]);
  assert.equal(await editor.prompt(agent, "2"), "end_turn");
  assert.match(editor.text("agent_message_chunk"), /Blue it is\.$/);

  editor.onQuestion = () => editor.cancel(agent).then(() => ({ outcome: "cancelled" }));
  assert.equal(await editor.prompt(agent, "Cancel at a question"), "cancelled");
  editor.onUpdate = (update) => void (update.sessionUpdate === "agent_message_chunk" && editor.cancel(agent));
  assert.equal(await editor.prompt(agent, "Cancel in a reply"), "cancelled");
  editor.onUpdate = () => {};
  await assert.rejects(editor.prompt(agent, "Fail"), /no such luck/);

  await agent.request(agentMethods.session.setMode, { sessionId: editor.sessionId, modeId: "plan" });
  assert.equal(await editor.prompt(agent, "/diff"), "end_turn");
  assert.match(editor.text("agent_message_chunk"), /-old\n\+new/);
  const kinds = new Set(editor.updates.map((update) => update.sessionUpdate));
  for (const kind of ["plan", "available_commands_update", "current_mode_update", "usage_update"] as const) {
    assert(kinds.has(kind), `no ${kind}`);
  }
}

async function secondSitting(editor: Editor, agent: acp.ClientContext): Promise<void> {
  const { sessions } = await agent.request(agentMethods.session.list, { cwd: place.cwd });
  editor.sessionId = sessions[0].sessionId;
  await agent.request(agentMethods.session.load, { ...place, sessionId: editor.sessionId });
  assert.equal(await editor.prompt(agent, "Hello again"), "end_turn");
  assert.match(editor.text("user_message_chunk"), /^Mend it[^]*Fail$/);
  assert.match(editor.text("agent_message_chunk"), /^Looking\.[^]*Welcome back\.$/);
  await agent.request(agentMethods.session.close, { sessionId: editor.sessionId });
}

assert.throws(() => validate({ method: "session/update", params: { sessionId: "a", update: {} } }, new Map()));
const [first, second] = [new Editor(), new Editor()];
await first.run((agent) => firstSitting(first, agent));
await second.run((agent) => secondSitting(second, agent));
console.log(`${validMessages} valid messages`);
