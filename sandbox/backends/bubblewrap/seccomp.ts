// A system call filter for the few ways out that no namespace closes.

/** The kernel's keyrings hold the user's secrets. io_uring could open a socket without the call that is checked. */
const ARCHITECTURES: Record<string, { audit: number; socket: number; refused: number[] }> = {
  // add_key, request_key, keyctl, io_uring_setup
  x64: { audit: 0xc000003e, socket: 41, refused: [248, 249, 250, 425] },
  arm64: { audit: 0xc00000b7, socket: 198, refused: [217, 218, 219, 425] },
};
/** These sockets reach a virtual machine's host from any network namespace. */
const AF_VSOCK = 40;
/** Calls from this number up belong to the x32 interface, which has other numbers for the same things. */
const X32 = 0x40000000;

const [LOAD, IF_EQUAL, IF_AT_LEAST, RETURN] = [0x20, 0x15, 0x35, 0x06];
const [NUMBER, ARCHITECTURE, FIRST_ARGUMENT] = [0, 4, 16];
const [ALLOW, NO_SUCH_CALL] = [0x7fff0000, 0x00050000 | 38];

type Jump = "allow" | "refuse";
type Instruction = [code: number, value: number, yes?: Jump, no?: Jump];

/** The filter as classic BPF, or undefined on a processor whose call numbers are not listed. */
export function seccompFilter(): Buffer | undefined {
  const calls = ARCHITECTURES[process.arch];
  if (!calls) return undefined;
  const program: Instruction[] = [
    [LOAD, ARCHITECTURE],
    [IF_EQUAL, calls.audit, undefined, "refuse"],
    [LOAD, NUMBER],
    [IF_AT_LEAST, X32, "refuse"],
    ...calls.refused.map((call): Instruction => [IF_EQUAL, call, "refuse"]),
    [IF_EQUAL, calls.socket, undefined, "allow"],
    [LOAD, FIRST_ARGUMENT],
    [IF_EQUAL, AF_VSOCK, "refuse"],
    [RETURN, ALLOW],
    [RETURN, NO_SUCH_CALL],
  ];
  const bytes = Buffer.alloc(program.length * 8);
  program.forEach(([code, value, yes, no], index) => {
    const distance = (jump?: Jump) => (jump ? program.length - (jump === "allow" ? 3 : 2) - index : 0);
    bytes.writeUInt16LE(code, index * 8);
    bytes.set([distance(yes), distance(no)], index * 8 + 2);
    bytes.writeUInt32LE(value, index * 8 + 4);
  });
  return bytes;
}
