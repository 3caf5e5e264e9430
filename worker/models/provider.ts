// The interface that every model API implements.
import type { Effort } from "../../core/protocol/config.js";
import type {
  AssistantBlock,
  Message,
  Purpose,
  RefusedPart,
  StopReason,
  Tokens,
  ToolCall,
  ToolDefinition,
} from "../../core/protocol/messages.js";

export interface ModelRequest {
  task: string;
  purpose: Purpose;
  /** The task is a reviewer. */
  review?: boolean;
  system: string;
  tools: ToolDefinition[];
  messages: Message[];
  maxTokens: number;
  effort?: Effort;
  /** A request that an external engine wrote in the API's own form. It goes in place of all that the fields above say. */
  wire?: { body(maxTokens: number): object; headers: Record<string, string> };
  signal: AbortSignal;
  /** Called when the reply begins, by which time the prompt cache is written. */
  onStart?: () => void;
  /** Called as the reply arrives. If its usage never does, this is all that is known of its cost. */
  onProgress?: (progress: Progress) => void;
  /** Called with a tool call once the reply has gone on past it. Its end alone may be where the reply was cut off. */
  onCall?: (call: ToolCall) => void;
}

export interface Progress {
  /** The input's counts, if the provider has sent them. */
  input?: Omit<Tokens, "outputTokens">;
  /** The size of the text, thinking and arguments so far. */
  outputBytes: number;
}

export interface ModelReply {
  content: AssistantBlock[];
  stop: StopReason;
  /** The provider's reason for a refusal, if it gave one. */
  refusal?: string;
  /** Absent if the provider sent none. */
  tokens?: Tokens;
  /** For a `wire` request: the stream's events as they came, each as JSON. */
  events?: string[];
}

export interface Provider {
  /** Names the endpoint and key without revealing the key. Calls that share it share a cool-down. */
  readonly account: string;
  /** From config, else the models endpoint, else the built-in table. Asked once and remembered; never rejects. */
  sizes(): Promise<{ window: number; maxOutput: number }>;
  /** One attempt. Rejects with a `ModelFault`, or with the signal's reason. */
  call(request: ModelRequest): Promise<ModelReply>;
}

/** A failed call, classified by who can act on it. */
export class ModelFault extends Error {
  override readonly name = "ModelFault";

  constructor(
    message: string,
    readonly detail: {
      /** `transient`: try again. `overflow`: compact first. `setup`: a rejected key or an unknown model. */
      kind: "transient" | "overflow" | "setup" | "fatal";
      /** The provider may have begun the work, and so may charge for it. */
      began: boolean;
      retryAfterMs?: number;
      /** A 429 or an overload, which concerns every caller on the account. */
      throttled?: boolean;
      /** The request may succeed without this. */
      part?: RefusedPart;
    },
  ) {
    super(message);
  }
}
