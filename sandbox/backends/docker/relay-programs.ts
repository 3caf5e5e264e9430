// The relay's end inside a container, in the two languages of which nearly every image has one. See relay.ts.

const NODE = `const sockets = new Map();
let last = 0, unread = Buffer.alloc(0);
function send(type, id, body = Buffer.alloc(0)) {
  const head = Buffer.alloc(9, type);
  head.writeUInt32BE(id, 1);
  head.writeUInt32BE(body.length, 5);
  process.stdout.write(Buffer.concat([head, body]));
}
require("net").createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
  const id = ++last;
  sockets.set(id, socket);
  send("o", id);
  socket.on("data", (chunk) => { socket.pause(); send("d", id, chunk); }).on("end", () => send("e", id));
  socket.on("error", () => send("c", id)).on("close", () => sockets.delete(id));
}).listen(Number(process.argv[1]), "127.0.0.1", () => send("r", 0));
process.stdin.on("end", () => process.exit()).on("data", (chunk) => {
  unread = Buffer.concat([unread, chunk]);
  while (unread.length >= 9 && unread.length >= 9 + unread.readUInt32BE(5)) {
    const type = String.fromCharCode(unread[0]), id = unread.readUInt32BE(1), socket = sockets.get(id);
    const body = unread.subarray(9, 9 + unread.readUInt32BE(5));
    unread = unread.subarray(9 + body.length);
    if (!socket) continue;
    if (type === "d") socket.write(body, () => send("a", id));
    else if (type === "a") socket.resume();
    else if (type === "e") socket.end();
    else socket.destroy();
  }
});`;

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
sub listen_to_worker {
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
    if ($socket == \\*STDIN) { listen_to_worker }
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

export type RelayLanguage = "perl" | "node";

export const relayArgv = (language: RelayLanguage, port: number): string[] =>
  language === "perl" ? ["perl", "-e", PERL, String(port)] : ["node", "-e", NODE, String(port)];
