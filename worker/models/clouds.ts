// Anthropic's own clients for Bedrock, Vertex and Foundry. They and the clouds' libraries load only when used.
import { awsRegion, type Cloud, vertexRegion } from "../../core/protocol/services.js";
import { messageOf } from "../../core/util/errors.js";
import { type Env, variable } from "../../core/util/places.js";
import { oneLine } from "../../core/util/text.js";
import type { ClientOptions, MessagesClient } from "./anthropic.js";
import { SignInFailed } from "./credentials.js";
import { type Endpoint, vertexProject } from "./endpoint.js";

/** Without `cloudSignIn`, each client gets a stand-in for credentials, and the transport sends the real ones. */
export const CLOUD_CLIENTS: Record<Cloud, (endpoint: Endpoint, options: ClientOptions) => Promise<MessagesClient>> = {
  async bedrock({ env, cloudSignIn }, options) {
    const { AnthropicBedrock } = await import("@anthropic-ai/bedrock-sdk");
    const settings = { ...options, awsRegion: awsRegion(env) };
    if (!cloudSignIn) return new AnthropicBedrock(settings);
    const cure = "Set AWS_PROFILE, AWS's access keys or AWS_BEARER_TOKEN_BEDROCK, or run `aws sso login`.";
    const credentials = signIn("AWS", cure, await awsCredentials(env));
    return new AnthropicBedrock({ ...settings, apiKey: "", providerChainResolver: async () => credentials });
  },

  async vertex({ env, model, cloudSignIn }, { apiKey, ...options }) {
    const { AnthropicVertex } = await import("@anthropic-ai/vertex-sdk");
    const { GoogleAuth, PassThroughClient } = await import("google-auth-library");
    const projectId = vertexProject(env);
    const authClient = new PassThroughClient();
    if (cloudSignIn) {
      const keyFilename = variable(env, "GOOGLE_APPLICATION_CREDENTIALS");
      const auth = new GoogleAuth({ scopes: "https://www.googleapis.com/auth/cloud-platform", projectId, keyFilename });
      const cure = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.";
      // Given `auth` itself, the client would keep its first failure for good.
      authClient.getRequestHeaders = signIn("Google Cloud", cure, () => auth.getRequestHeaders());
    }
    return new AnthropicVertex({ ...options, region: vertexRegion(env, model.id), projectId, authClient });
  },

  async foundry({ cloudSignIn }, options) {
    const { AnthropicFoundry } = await import("@anthropic-ai/foundry-sdk");
    // Left out, these would be read from this process's variables.
    const settings = { ...options, resource: "" };
    if (!cloudSignIn) return new AnthropicFoundry(settings);
    const { DefaultAzureCredential, getBearerTokenProvider } = await import("@azure/identity");
    const token = getBearerTokenProvider(new DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default");
    const azureADTokenProvider = signIn("Azure", "Run `az login`, or set ANTHROPIC_FOUNDRY_API_KEY.", token);
    return new AnthropicFoundry({ ...settings, apiKey: "", azureADTokenProvider });
  },
};

/** AWS's own chain reads only this process's variables, and the user's settings may give others. */
async function awsCredentials(env: Env) {
  const [accessKeyId, secretAccessKey] = [variable(env, "AWS_ACCESS_KEY_ID"), variable(env, "AWS_SECRET_ACCESS_KEY")];
  const sessionToken = variable(env, "AWS_SESSION_TOKEN");
  if (accessKeyId && secretAccessKey) return async () => ({ accessKeyId, secretAccessKey, sessionToken });
  const { fromNodeProviderChain } = await import("@aws-sdk/credential-providers");
  return fromNodeProviderChain({
    profile: variable(env, "AWS_PROFILE"),
    filepath: variable(env, "AWS_SHARED_CREDENTIALS_FILE"),
    configFilepath: variable(env, "AWS_CONFIG_FILE"),
  });
}

/** Only the first line of a failure is kept: the rest may be what a credential program printed. */
const signIn =
  <Result>(cloud: string, cure: string, get: () => Promise<Result>) =>
  (): Promise<Result> =>
    get().catch((error: unknown) => {
      const [firstLine = ""] = messageOf(error).split("\n");
      throw new SignInFailed(`Cannot sign in to ${cloud} (${oneLine(firstLine)}). ${cure}`);
    });
