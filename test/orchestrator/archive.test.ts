import { appendFileSync, cpSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { blobId } from "../../core/protocol/checkpoint.js";
import { Archive } from "../../orchestrator/run/archive/archive.js";
import { formerHost, HostLock, liveHost } from "../../orchestrator/run/archive/host-lock.js";
import { makeFolder, removeFolder } from "../support/folder.js";
import { ROOT } from "./log.js";

function newArchive() {
  const archive = new Archive(makeFolder(), ROOT);
  onTestFinished(() => removeFolder(archive.home));
  archive.prepare();
  return archive;
}

const warning = (text) => ({ type: "warning", task: ROOT, seq: 0, at: 0, text });
const texts = (journal) => [...journal.read()].flat().map(({ text }) => text);
const reach = { address: "redis://:secret@127.0.0.1:1", shared: true };
const hostFile = ({ folder }) =>
  join(
    folder,
    readdirSync(folder).find((name) => name.startsWith("host-")),
  );

test("a reader waits for the rest of a line, and the next host drops one that stays torn", () => {
  const archive = newArchive();
  const [reader, host] = [archive.journal(), archive.journal()];
  host.append([warning("one")]);
  appendFileSync(host.file, '{"type":"warn');
  expect([texts(reader), texts(host)]).toEqual([["one"], ["one"]]);
  host.dropTornLine();
  host.append([warning("two")]);
  expect(texts(reader)).toEqual(["two"]);
});

test("lines of any length and alphabet come back whole", () => {
  const journal = newArchive().journal();
  const written = ["é".repeat(400_000), "𝄞\u2028".repeat(900_000), "\udc80", "end"];
  journal.append(written.map(warning));
  expect(texts(journal).map((text, index) => text === written[index])).toEqual([true, true, true, true]);
});

test("a broken line before the last is damage, and is named", () => {
  const journal = newArchive().journal();
  journal.append([warning("one")]);
  appendFileSync(journal.file, '{"type":"warn\n');
  journal.append([warning("three")]);
  expect(() => texts(journal)).toThrow(/damaged: .*journal\.jsonl has no entry on line 2/);
});

test("a changed blob is refused, and fetched anew by the next host", async () => {
  const archive = newArchive();
  const content = Buffer.from("whole");
  await archive.keepBlob(blobId(content), () => content);
  writeFileSync(join(archive.folder, "blobs", blobId(content)), "wh");
  expect(() => archive.blob(blobId(content))).toThrow(/missing or changed/);
  await new Archive(archive.home, ROOT).keepBlob(blobId(content), () => content);
  expect(archive.blob(blobId(content))).toEqual(content);
});

test("an archive from a later release asks for an upgrade", () => {
  const archive = newArchive();
  writeFileSync(join(archive.folder, "run.json"), '{"format": 2}');
  expect(() => archive.record()).toThrow(/format 2\. Upgrade/);
});

test("a run has one host, whose address only its owner can read", async () => {
  const archive = newArchive();
  const locks = (await Promise.all([1, 2, 3].map(() => HostLock.take(archive)))).filter(Boolean);
  expect(locks).toHaveLength(1);
  locks[0].publish(reach);
  expect([liveHost(archive).reach, statSync(hostFile(archive)).mode & 0o777]).toEqual([reach, 0o600]);

  locks[0].leave("The disk is full.");
  expect([liveHost(archive), formerHost(archive)]).toMatchObject([undefined, { reach, left: "The disk is full." }]);
  (await HostLock.take(archive)).publish(undefined);
  expect(formerHost(archive)).toBeUndefined();
});

test.runIf(process.platform === "linux")("a host of Cordon 0.1 is known by its process id and start time", async () => {
  const archive = newArchive();
  const own = await HostLock.take(archive);
  const { lock: _, ...host } = JSON.parse(readFileSync(hostFile(archive), "utf8"));
  own.release();
  writeFileSync(join(archive.folder, "host-old.json"), JSON.stringify({ ...host, reach }));
  expect(await HostLock.take(archive)).toBeUndefined();
  expect(liveHost(archive).reach).toEqual(reach);

  writeFileSync(hostFile(archive), JSON.stringify({ ...host, reach, started: "another boot/1" }));
  expect(formerHost(archive).reach).toEqual(reach);
  expect(await HostLock.take(archive)).toBeDefined();
});

test("a host is known by its lock, whatever its process id means here", async () => {
  const archive = newArchive();
  const own = await HostLock.take(archive);
  const [file, host] = [hostFile(archive), JSON.parse(readFileSync(hostFile(archive), "utf8"))];
  writeFileSync(file, JSON.stringify({ ...host, pid: 2 ** 30 }));
  expect(await HostLock.take(archive)).toBeUndefined();
  own.release();
  writeFileSync(file, JSON.stringify(host));
  expect(await HostLock.take(archive)).toBeDefined();
});

test("a copy of an archive has no host and no address", async () => {
  const [archive, copy] = [newArchive(), newArchive()];
  (await HostLock.take(archive)).publish(reach);
  cpSync(archive.folder, copy.folder, { recursive: true });
  expect([liveHost(copy), formerHost(copy)]).toEqual([undefined, undefined]);
});

test("a line that is JSON but no valid entry is damage, and its field is named", () => {
  const journal = newArchive().journal();
  journal.append([warning("one"), warning(2)]);
  expect(() => texts(journal)).toThrow(/journal\.jsonl has no entry on line 2 \(text: .*expected string/);
});
