import { describe, expect, test } from "vitest";
import { started, warning } from "../store/fixture.js";
import { world } from "../support/world.js";
import { CLUSTER, helm, KEDA, kubectl, LEAST, MOST, render } from "./fixture.js";

function namespace(name: string, level: string) {
  const metadata = { name, labels: { "pod-security.kubernetes.io/enforce": level } };
  kubectl(["create", "--filename=-"], { apiVersion: "v1", kind: "Namespace", metadata });
  // No controller runs here to make it.
  kubectl(["create", "serviceaccount", "default", "--namespace", name]);
  return name;
}

/** The pod as the server would store it. It drops the fields of features that it lacks without a word. */
function admit(namespace: string, { spec }) {
  const pod = { apiVersion: "v1", kind: "Pod", metadata: { name: "worker", namespace }, spec };
  return JSON.parse(kubectl(["create", "--filename=-", "--dry-run=server", "--validate=strict", "--output=json"], pod));
}

describe.skipIf(!CLUSTER)("the Helm chart", () => {
  test.each([
    ["least", LEAST],
    ["most", MOST],
  ])("installs with the %s values, and the server admits its pod with every protection", (name, values) => {
    const inside = ["--namespace", namespace(name, "privileged")];
    helm(["lint", "--strict"], values);
    const items = Object.values(render(values));
    kubectl(["create", "--filename=-", "--dry-run=server", "--validate=strict"], {
      apiVersion: "v1",
      kind: "List",
      items,
    });
    helm(["install", ...inside, "team"], values);
    helm(["upgrade", ...inside, "team"], { ...values, replicas: 3 });

    const stored = (kind) => JSON.parse(kubectl(["get", ...inside, kind, "team-worker", "--output=json"])).spec;
    const { replicas, template } = stored("deployment");
    expect(replicas).toBe(3);
    expect(template.metadata.labels).toEqual(stored("networkpolicy").podSelector.matchLabels);
    expect(admit(name, template).spec).toMatchObject({
      hostUsers: false,
      automountServiceAccountToken: false,
      securityContext: { runAsNonRoot: true },
      containers: [
        {
          securityContext: {
            allowPrivilegeEscalation: false,
            readOnlyRootFilesystem: true,
            capabilities: { drop: ["ALL"] },
            procMount: "Unmasked",
          },
        },
      ],
    });
  });

  test("the baseline level refuses the pod only for the three settings that bubblewrap needs", () => {
    const { template } = render(MOST).Deployment.spec;
    const baseline = namespace("baseline", "baseline");
    expect(() => admit(baseline, template)).toThrow(/AppArmor.*procMount.*seccompProfile/);
    const profile = { type: "Localhost", localhostProfile: "cordon" };
    const confined = render({ ...MOST, seccompProfile: profile, appArmorProfile: profile }).Deployment.spec.template;
    expect(() => admit(baseline, confined)).toThrow(/"baseline:latest": procMount \([^)]*\)\s*$/);
  });

  test("nothing may connect to a worker until peers are named", () => {
    expect(render(LEAST).NetworkPolicy.spec.policyTypes).toEqual(["Ingress", "Egress"]);
    expect(render(LEAST).NetworkPolicy.spec.ingress).toBeUndefined();
    expect(render(MOST).NetworkPolicy.spec.ingress).toEqual([
      { from: MOST.networkPolicy.metricsFrom, ports: [{ port: "metrics" }] },
    ]);
  });

  test.each([
    [{ image: "" }, /Set image/],
    [{ redis: {} }, /Set redis.secret/],
    [{ redis: { url: "redis://:password@redis" } }, /'url' not allowed/],
    [{ networkPolicy: {} }, /could not reach Redis/],
    [{ keda: { enabled: true } }, /Set keda.redis.address/],
    [{ replicas: 11, keda: KEDA }, /raise keda.maxReplicas/],
    [{ maxUsdPerDay: 0 }, /maxUsdPerDay/],
    [{ maxUSDPerDay: 5 }, /'maxUSDPerDay' not allowed/],
  ])("refuses %j", (values, cause) => {
    expect(() => render({ ...LEAST, ...values })).toThrow(cause);
  });

  test("a real worker takes the pod's arguments and variables, answers its probes, and exits 0 on SIGTERM", async () => {
    const [container] = render(MOST).Deployment.spec.template.spec.containers;
    const { start, redis } = await world();
    const { url } = await redis();
    const env = Object.fromEntries(container.env.map(({ name, value }) => [name, value ?? url]));
    expect(env).toMatchObject(MOST.env);
    const worker = start(container.args, env);
    await worker.line(/ready/i);

    const { startupProbe, livenessProbe, readinessProbe, ports } = container;
    const probes = [startupProbe, livenessProbe, readinessProbe].map(({ httpGet }) => httpGet);
    for (const { path, port } of [...probes, { path: "/metrics", port: "metrics" }]) {
      const { containerPort } = ports.find(({ name }) => name === port);
      expect((await fetch(`http://127.0.0.1:${containerPort}${path}`)).status, path).toBe(200);
    }
    worker.kill("SIGTERM");
    expect((await worker.done).code).toBe(0);
  });

  test("KEDA's triggers together count every task that works or waits for a slot", async () => {
    const { Deployment, ScaledObject } = render({ ...LEAST, replicas: 0, keda: KEDA });
    const { scaleTargetRef, minReplicaCount, triggers, advanced } = ScaledObject.spec;
    expect(scaleTargetRef.name).toBe(Deployment.metadata.name);
    expect(Deployment.spec.replicas).toBeUndefined();
    expect(minReplicaCount).toBe(1);
    expect(advanced.scalingModifiers.formula.split(" + ")).toEqual(triggers.map(({ name }) => name));

    const { redis, store, id, run, root } = await started({ concurrency: 1 });
    const start = (name) => ({ to: `${id}.${name}`, mail: { kind: "start", brief: run.root } });
    await root.write([warning("w")], { mail: [start("a"), start("b")] });
    await store.wake(`${id}.old`);
    const length = async (key) =>
      (await redis.admin.type(key)) === "zset" ? redis.admin.zcard(key) : redis.admin.llen(key);
    const lengths = await Promise.all(triggers.map(({ metadata }) => length(metadata.listName)));
    expect(lengths.reduce((sum, one) => sum + one)).toBe(4);
  });
});
