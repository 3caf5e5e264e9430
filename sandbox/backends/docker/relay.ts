// Carries the connections to one of a container's ports over one attached stream, since the container has no network.
//
// A frame is a letter, a connection's number, a length and that many bytes. The letters: r, the port is ready;
// o, opened; d, data; a, that data is acknowledged; e, no more data; c, closed. Each side waits for `a` before its next `d`,
// so a slow reader holds up only its own connection.
import { Duplex } from "node:stream";
import type Docker from "dockerode";
import { type Engine, type RunningContainer, startContainer, WAIT_FOR_END } from "./containers.js";
import { SERVICE_USER, userAndGroup } from "./layout.js";

const HEADER_BYTES = 9;
const MAX_BODY_BYTES = 1024 * 1024;

type Send = (type: string, body?: Buffer) => void;

class Connection extends Duplex {
  readonly #send: Send;
  #written?: () => void;
  #unacknowledged = false;

  constructor(send: Send) {
    super({ highWaterMark: 256 * 1024 });
    this.#send = send;
  }

  receive(type: string, body: Buffer): void {
    if (type === "d" && !this.#unacknowledged) {
      this.#unacknowledged = true;
      if (this.push(body)) this._read();
    } else if (type === "a") {
      const written = this.#written;
      this.#written = undefined;
      written?.();
    } else if (type === "e") this.push(null);
    else this.destroy();
  }

  override _read(): void {
    if (this.#unacknowledged) this.#send("a");
    this.#unacknowledged = false;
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
      reject(new Error("The relay that leads out of the container did not start."));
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

/** The container's end. Bash cannot listen on a port, and Perl is in every image that is based on Debian or Ubuntu. */
const PERL = `use IO::Select; use IO::Socket::INET;
$SIG{PIPE} = "IGNORE"; $| = 1; binmode STDIN; binmode STDOUT;
my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 511, ReuseAddr => 1) or exit 1;
my ($reading, $writing) = (IO::Select->new(\\*STDIN, $server), IO::Select->new);
my (%socket, %id, %unwritten, $unread, $last);
sub post { print pack "a N N/a", $_[0], $_[1], $_[2] // "" }
sub drop {
  my $socket = delete $socket{$_[0]};
  $_->remove($socket) for $reading, $writing;
  delete $id{$socket}; delete $unwritten{$_[0]}; close $socket;
}
sub fail { return if $!{EAGAIN}; post "c", $_[0]; drop $_[0] }
sub read_frames {
  sysread STDIN, $unread, 262144, length $unread or exit;
  while (length $unread >= 9 and length $unread >= 9 + unpack "x5 N", $unread) {
    my ($type, $id, $body) = unpack "a N N/a", $unread;
    substr $unread, 0, 9 + length $body, "";
    my $socket = $socket{$id} or next;
    if ($type eq "d") { $unwritten{$id} .= $body; $writing->add($socket) }
    elsif ($type eq "a") { $reading->add($socket) }
    elsif ($type eq "e") { shutdown $socket, 1 }
    else { drop $id }
  }
}
post "r", 0;
while (1) {
  my ($readable, $writable) = IO::Select->select($reading, $writing, undef);
  for my $socket (@$writable) {
    my $id = $id{$socket};
    my $count = syswrite $socket, $unwritten{$id};
    defined $count or fail($id), next;
    substr $unwritten{$id}, 0, $count, "";
    $writing->remove($socket), post "a", $id unless length $unwritten{$id};
  }
  for my $socket (@$readable) {
    if ($socket == \\*STDIN) { read_frames }
    elsif ($socket == $server) {
      my $client = $server->accept or next;
      $client->blocking(0); setsockopt $client, 6, 1, 1;
      $socket{$id{$client} = ++$last} = $client;
      $reading->add($client); post "o", $last;
    } elsif (my $id = $id{$socket}) {
      my $count = sysread $socket, my $chunk, 262144;
      defined $count or fail($id), next;
      $reading->remove($socket); post $count ? "d" : "e", $id, $chunk;
    }
  }
}`;

export const relayArgv = (port: number): string[] => ["perl", "-e", PERL, String(port)];

/** Runs the relay for images that have no Perl. */
export const SIDECAR_IMAGE = "debian:trixie-slim";

/** A container in which the relay can listen on the loopback of the container `task`. They share nothing else. */
export const startSidecar = (engine: Engine, task: Docker.Container): Promise<RunningContainer> =>
  startContainer(engine, {
    Image: SIDECAR_IMAGE,
    Entrypoint: ["bash", "-c", WAIT_FOR_END],
    Cmd: [],
    User: userAndGroup(SERVICE_USER),
    Labels: { "cordon.role": "relay" },
    HostConfig: { NetworkMode: `container:${task.id}`, ReadonlyRootfs: true, Memory: 256 * 1024 * 1024 },
  });
