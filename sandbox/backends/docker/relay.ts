// Carries the connections to a container's proxy port over one attached stream, since the container has no network.
//
// A frame is a letter, a connection's number, a length and that many bytes. The letters: r, the port is ready;
// o, opened; d, data; a, that data was taken; e, no more data; c, closed. Each side waits for `a` before its next `d`,
// so a slow reader holds up only its own connection.
import { Duplex } from "node:stream";

const HEADER_BYTES = 9;
const MAX_BODY_BYTES = 1024 * 1024;

type Send = (type: string, body?: Buffer) => void;

class Connection extends Duplex {
  readonly #send: Send;
  #written?: () => void;
  #owesReply = false;

  constructor(send: Send) {
    super({ highWaterMark: 256 * 1024 });
    this.#send = send;
  }

  receive(type: string, body: Buffer): void {
    if (type === "d" && !this.#owesReply) {
      this.#owesReply = true;
      if (this.push(body)) this._read();
    } else if (type === "a") {
      const written = this.#written;
      this.#written = undefined;
      written?.();
    } else if (type === "e") this.push(null);
    else this.destroy();
  }

  override _read(): void {
    if (this.#owesReply) this.#send("a");
    this.#owesReply = false;
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    this.#written = done;
    this.#send("d", Buffer.concat(chunks.map(({ chunk }) => chunk)));
  }

  override _final(done: () => void): void {
    this.#send("e");
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#send("c");
    done(error);
  }
}

/** Hands each connection to `accept`. Resolves once the port is open. */
export function serveRelay(stream: Duplex, accept: (connection: Duplex) => void): Promise<void> {
  const connections = new Map<number, Connection>();
  let unread: Buffer = Buffer.alloc(0);

  function open(id: number): void {
    const connection = new Connection((type, body = Buffer.alloc(0)) => {
      const header = Buffer.alloc(HEADER_BYTES, type);
      header.writeUInt32BE(id, 1);
      header.writeUInt32BE(body.length, 5);
      if (stream.writable) stream.write(Buffer.concat([header, body]));
    });
    connections.set(id, connection);
    accept(connection.once("close", () => connections.delete(id)));
  }

  return new Promise((ready, reject) => {
    stream.on("error", reject).once("close", () => {
      for (const connection of connections.values()) connection.destroy();
      reject(new Error("The relay for granted hosts did not start in the container."));
    });
    stream.on("data", (chunk: Buffer) => {
      unread = Buffer.concat([unread, chunk]);
      while (unread.length >= HEADER_BYTES) {
        const [type, id, length] = [unread.toString("latin1", 0, 1), unread.readUInt32BE(1), unread.readUInt32BE(5)];
        if (length > MAX_BODY_BYTES) return void stream.destroy();
        if (unread.length < HEADER_BYTES + length) return;
        const body = unread.subarray(HEADER_BYTES, HEADER_BYTES + length);
        unread = unread.subarray(HEADER_BYTES + length);
        if (type === "r") ready();
        else if (type === "o") open(id);
        else connections.get(id)?.receive(type, body);
      }
    });
  });
}
