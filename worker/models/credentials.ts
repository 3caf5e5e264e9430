// An endpoint's key: where it comes from, the headers that carry it, and keeping it out of messages.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { masker, maskLikelySecrets } from "../../core/policy/mask.js";
import { headerVariables } from "../../core/protocol/services.js";
import { userHome, variable } from "../../core/util/places.js";
import { basicAuthorization } from "../../core/util/url.js";
import { ANTHROPIC_URL, type Endpoint, isKeyShaped, KEY_HELPER } from "./endpoint.js";

/** No credentials could be had, so nothing was sent. The reason is a field, as in `ConnectionFailed`. */
export class SignInFailed extends Error {
  constructor(readonly reason: string) {
    super("Signing in failed");
  }
}

/** No request carries these, but a library that fails to sign in may quote them. */
const CLOUD_SECRETS = ["AWS_SECRET_ACCESS_KEY", "AZURE_CLIENT_SECRET", "AZURE_PASSWORD"];
const HELPER_MS = { life: 5 * 60_000, limit: 60_000 };

export class Credentials {
  readonly #secrets = new Set<string>();
  #helped?: { key: Promise<string>; at: number };

  constructor(private readonly endpoint: Endpoint) {
    const { env, headers, model } = endpoint;
    for (const value of Object.values(headers)) this.remember(value);
    for (const name of [...headerVariables(model.headers), ...CLOUD_SECRETS]) this.remember(variable(env, name));
  }

  /** The headers that sign a request in, then the user's own, which may replace them. */
  async headers(): Promise<Record<string, string | undefined>> {
    const { model, env, url, keyEnv, headers } = this.endpoint;
    const key = keyEnv === KEY_HELPER ? await this.#helperKey() : variable(env, keyEnv);
    if (!key) return { authorization: basicAuthorization(new URL(url)), ...headers };
    const isToken = keyEnv?.endsWith("_AUTH_TOKEN");
    if (model.provider === "foundry" && !isToken && keyEnv !== KEY_HELPER) return { "x-api-key": key, ...headers };
    // Gateways that were built for Claude Code read the older header, and some want a key there beside a token.
    const isGateway = model.provider === "anthropic" && url !== ANTHROPIC_URL;
    const apiKey = (!model.keyEnv && variable(env, "ANTHROPIC_API_KEY")) || (isToken ? undefined : key);
    return { authorization: `Bearer ${key}`, "x-api-key": isGateway ? apiKey : undefined, ...headers };
  }

  /** Forgets a helper's key that was refused. True if asking the helper again may give a better one. */
  expire(): boolean {
    this.#helped = undefined;
    return this.endpoint.keyEnv === KEY_HELPER;
  }

  remember(secret: string | undefined): void {
    if (secret) this.#secrets.add(secret.replace(/^(Bearer|Basic) /, ""));
  }

  /** Some servers repeat the key or the headers that they reject. */
  mask(text: string): string {
    return maskLikelySecrets([...this.#secrets].reduce((rest, key) => masker({ key })(rest), text));
  }

  #helperKey(): Promise<string> {
    const life = Number(variable(this.endpoint.env, "CLAUDE_CODE_API_KEY_HELPER_TTL_MS") ?? HELPER_MS.life);
    if (!this.#helped || !(Date.now() - this.#helped.at < life)) {
      this.#helped = { key: runHelper(this.endpoint), at: Date.now() };
      this.#helped.key.catch(() => this.expire());
    }
    return this.#helped.key;
  }
}

/** It runs in the user's home, so that a relative path cannot name a repository's file. Its output is never shown. */
async function runHelper({ env }: Endpoint): Promise<string> {
  const failure = (what: string) =>
    new SignInFailed(`The key helper ${what}. Run apiKeyHelper or ${KEY_HELPER} by hand to see why.`);
  const options = { env, cwd: userHome(env), timeout: HELPER_MS.limit, killSignal: "SIGKILL" } as const;
  const running = promisify(execFile)("/bin/sh", ["-c", env[KEY_HELPER] ?? ""], options);
  running.child.stdin?.end();
  const { stdout } = await running.catch(({ code, killed }) => {
    throw failure(killed ? `did not end in ${HELPER_MS.limit / 1000} s` : `failed (${code})`);
  });
  if (!isKeyShaped(stdout.trim())) throw failure("did not print one key and nothing else");
  return stdout.trim();
}
