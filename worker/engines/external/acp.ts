// Gives one prompt to an agent that speaks the Agent Client Protocol.

import { Duplex } from "node:stream";
import {
  client,
  type NewSessionRequest,
  ndJsonStream,
  PROTOCOL_VERSION,
  type SessionUpdate,
} from "@agentclientprotocol/sdk";
import type { Setting } from "./presets.js";

export interface AcpPrompt extends Pick<Setting, "root" | "tools" | "session" | "resumes"> {
  /** The prompt for a session that was loaded, and for a new one. */
  text: { resumed: string; fresh: string };
  onSession(id: string): void;
  /** One of its calls has ended. */
  onCall(): void;
}

/** Gives what the agent said after its last call. */
export function promptOverAcp(stream: Duplex, prompt: AcpPrompt): Promise<string> {
  const { root: cwd, tools, session, resumes, text, onSession, onCall } = prompt;
  const { readable, writable } = Duplex.toWeb(stream);
  let said = "";

  function take(update: SessionUpdate): void {
    if (update.sessionUpdate === "agent_message_chunk" && update.content.type === "text") said += update.content.text;
    if (update.sessionUpdate === "tool_call") said = "";
    if (update.sessionUpdate === "tool_call_update" && /completed|failed/.test(update.status ?? "")) onCall();
  }

  return client({ name: "cordon" })
    .onNotification("session/update", ({ params }) => take(params.update))
    .onRequest("session/request_permission", ({ params: { options } }) => {
      // The sandbox and the checkpoints enforce the grant, whatever the agent does.
      const allow = options.find(({ kind }) => kind.startsWith("allow"));
      return { outcome: allow ? { outcome: "selected", optionId: allow.optionId } : { outcome: "cancelled" } };
    })
    .connectWith(ndJsonStream(writable, readable), async (agent) => {
      const { agentCapabilities } = await agent.request("initialize", { protocolVersion: PROTOCOL_VERSION });
      const place: NewSessionRequest = { cwd, mcpServers: [{ name: "cordon", ...tools, env: [] }] };
      const load = () =>
        agent.request("session/load", { ...place, sessionId: session }).then(
          () => true,
          () => false,
        );
      const loaded = resumes && agentCapabilities?.loadSession && (await load());
      const { sessionId } = loaded ? { sessionId: session } : await agent.request("session/new", place);
      onSession(sessionId);
      // Loading a session says all of it again.
      said = "";
      await agent.request("session/prompt", {
        sessionId,
        prompt: [{ type: "text", text: loaded ? text.resumed : text.fresh }],
      });
      return said;
    });
}
