// The chart, and the API server that .ci/helm starts. No other cluster is ever asked.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";

export const CLUSTER = process.env.CORDON_TEST_CLUSTER;

function run(program: string, args: string[], input?: object) {
  const env = { PATH: process.env.PATH, HOME: CLUSTER, KUBECONFIG: join(CLUSTER, "kubeconfig") };
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    env,
    input: JSON.stringify(input),
    encoding: "utf8",
  });
  if (status !== 0) throw error ?? new Error(stderr + stdout);
  return stdout;
}

export const kubectl = (args: string[], input?: object) => run("kubectl", args, input);
export const helm = (args: string[], values: object) => run("helm", [...args, "helm", "--values", "-"], values);

/** The chart's objects by their kind. */
export function render(values: object) {
  const objects = parseAllDocuments(helm(["template", "team"], values)).map((document) => document.toJS());
  return Object.fromEntries(objects.map((object) => [object.kind, object]));
}

export const LEAST = {
  image: "registry.example.com/cordon:1",
  redis: { secret: "redis" },
  networkPolicy: { egress: [{ to: [{ podSelector: { matchLabels: { app: "redis" } } }], ports: [{ port: 6379 }] }] },
};

export const MOST = {
  ...LEAST,
  imagePullSecrets: [{ name: "registry" }],
  redis: { secret: "redis", tlsSecret: "redis-tls" },
  secrets: ["model"],
  env: { NOTE: 'a: "b"\n- c' },
  maxUsdPerRun: 12.5,
  maxUsdPerDay: 2_000_000,
  args: ["--allow-host", "*.example.com", "--memory", "4g"],
  networkPolicy: { ...LEAST.networkPolicy, metricsFrom: [{ podSelector: { matchLabels: { app: "prometheus" } } }] },
  podAnnotations: { "prometheus.io/scrape": "true" },
  nodeSelector: { pool: "agents" },
  tolerations: [{ key: "agents", operator: "Exists" }],
};

export const KEDA = { enabled: true, redis: { address: "redis:6379", databaseIndex: 2 }, authentication: "redis" };
