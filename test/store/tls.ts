import { execFileSync } from "node:child_process";
import { join } from "node:path";

/** A certificate for 127.0.0.1 that is its own authority, and the flags for a Redis that speaks only TLS with it. */
export function selfSigned(folder: string) {
  const [ca, key] = [join(folder, "ca.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", ca], { stdio: "ignore" });
  const files = ["--tls-cert-file", ca, "--tls-key-file", key, "--tls-auth-clients", "no"];
  return { ca, key, flags: (port: number) => ["--port", "0", "--tls-port", `${port}`, ...files] };
}
