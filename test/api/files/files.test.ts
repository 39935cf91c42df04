import { describe, expect, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadConfig } from "../../../src/config/config.ts";
import { Vault } from "../../../src/stores/files/vault.ts";
import { PNG } from "../../api/messages/fixtures.ts";
import { allFiles, tempDir } from "../../stores/redis-server.ts";
import { API_KEY, eventually, NOVA, SONNET, startStack, useStack } from "../../support/harness.ts";
import { startTeam } from "../../teams/team.ts";
import { picture } from "../images/support.ts";
import { beginUpload, contentOf, foldersIn, later, MB, outcomeOf, sdksOf, upload } from "./support.ts";

const PDF = Buffer.from("%PDF-1.4\n1 0 obj<<>>endobj\ntrailer<<>>\n%%EOF\n");

describe("with one key", () => {
  const DATA_DIR = tempDir();
  const stack = useStack({
    env: {
      DATA_DIR,
      MAX_BODY_SIZE_MB: "1",
      MAX_FILE_SIZE_MB: "7",
      ENABLE_URL_FETCH: "false",
      ENABLE_PROMPT_CACHING: "false",
    },
  });

  test("nothing is created before a file is", async () => {
    expect((await stack.openai.files.list()).data).toEqual([]);
    expect(await outcomeOf(stack.openai.files.retrieve("file-1"))).toStartWith("404");
    expect(readdirSync(DATA_DIR)).toEqual([]);
  });

  test.each([0, 1, 2 * MB, 4 * MB + 1, 7 * MB])(
    "a file of %d bytes comes back whole, and can be deleted",
    async (size) => {
      const bytes = randomBytes(size);
      const file = await upload(stack, bytes, "résumé 1.bin", { purpose: "batch" });
      expect(file).toMatchObject({ object: "file", bytes: size, filename: "résumé 1.bin", purpose: "batch" });
      expect(await stack.openai.files.waitForProcessing(file.id)).toEqual(file);
      expect((await contentOf(stack, file.id)).equals(bytes)).toBeTrue();
      expect(await stack.openai.files.delete(file.id)).toEqual({ id: file.id, object: "file", deleted: true });
      expect([await outcomeOf(stack.openai.files.content(file.id)), foldersIn(DATA_DIR)]).toEqual([
        expect.stringMatching(/^404/),
        [],
      ]);
    },
  );

  test("both SDKs page through the same files", async () => {
    const { files } = stack.anthropic;
    const made = [];
    for (const name of "abcde")
      made.push(await files.upload({ file: new File([name], `${name}.md`, { type: "text/markdown" }) }));
    expect(made[0]).toMatchObject({ type: "file", mime_type: "text/markdown", size_bytes: 1, filename: "a.md" });
    const names = async (pages) => (await Array.fromAsync(pages)).map(({ filename }) => filename[0]).join("");
    expect(await names(files.list({ limit: 2 }))).toBe("edcba");
    expect(await names(stack.anthropic.beta.files.list({ ids: [made[1].id, made[3].id] }))).toBe("db");
    expect(await names(stack.openai.files.list({ limit: 2, order: "asc" }))).toBe("abcde");
    expect(await names(stack.openai.files.list({ purpose: "batch" }))).toBe("");
    expect(await names(stack.openai.files.list({ purpose: "" }))).toBe("edcba");
    expect(await files.retrieveMetadata(made[2].id)).toEqual(made[2]);
    expect(await (await files.download(made[2].id)).text()).toBe("c");
    for (const { id } of made) expect(await files.delete(id)).toEqual({ id, type: "file_deleted" });
  });

  test("a refused or broken upload leaves nothing", async () => {
    const form = (...parts) => {
      const body = new FormData();
      for (const [name, value] of parts) body.append(name, value);
      return stack.request("/v1/files", { method: "POST", body });
    };
    const file = ["file", new File([randomBytes(3 * MB)], "a.bin")];
    const cut = await beginUpload(stack.url, API_KEY, 3 * MB);
    await cut.end();
    const replies = [
      await form(["purpose", "batch"]),
      await form(file, ["purpose", "fun"]),
      await form(file, ["expires_after[seconds]", "soon"]),
      await form(file, file),
      await form(["file", new File([randomBytes(7 * MB + 1)], "a.bin")]),
      await stack.post("/v1/files", { file: "a" }),
      await cut.response,
    ];
    expect(await Promise.all(replies.map(async (one) => `${one.status} ${(await one.json()).error.message}`))).toEqual([
      "400 file: is required",
      expect.stringMatching(/^400 purpose: expected "assistants"/),
      "400 expires_after[seconds]: expected integer",
      "400 file: must be the form's only file",
      "413 The upload is larger than 7 MB.",
      "400 The request body is not sent as multipart/form-data.",
      "400 The request body is not valid multipart/form-data.",
    ]);
    expect(foldersIn(DATA_DIR)).toEqual([]);
  });

  test("an upload is stored as it arrives, is not listed meanwhile, and goes when its client does", async () => {
    const { leave } = await beginUpload(stack.url, API_KEY, 5 * MB);
    await eventually(() => foldersIn(DATA_DIR).length === 1);
    expect((await stack.openai.files.list()).data).toEqual([]);
    leave();
    await eventually(() => foldersIn(DATA_DIR).length === 0);
  });

  test("a file_id gives Bedrock what the file itself would, on every API and lane", async () => {
    const png = Buffer.from(PNG, "base64");
    const [pdf, image] = [await upload(stack, PDF, "q3.pdf"), await upload(stack, png, "cat.png")];
    const [pdfUrl, imageUrl] = [`data:application/pdf;base64,${PDF.toBase64()}`, `data:image/png;base64,${PNG}`];
    const asked = (model, content) => ({ model, max_tokens: 50, messages: [{ role: "user", content }] });
    const chat = (file) => stack.openai.chat.completions.create(asked(SONNET, [{ type: "file", file }]));
    const responses = (model) => (content) =>
      stack.openai.responses.create({ model, input: [{ role: "user", content }] });
    const messages = (model) => (source) => stack.anthropic.messages.create(asked(model, [{ type: "image", source }]));
    const parts = (file, picture) => [
      { type: "input_file", ...file },
      { type: "input_image", ...picture },
    ];
    const inline = { filename: "q3.pdf", file_data: pdfUrl };
    const ofResponses = [parts({ file_id: pdf.id }, { file_id: image.id }), parts(inline, { image_url: imageUrl })];
    const ofMessages = [
      { type: "file", file_id: image.id },
      { type: "base64", media_type: "image/png", data: PNG },
    ];
    const operations = [];
    for (const [send, byId, whole] of [
      [chat, { file_id: pdf.id }, inline],
      [responses(SONNET), ...ofResponses],
      [responses("gpt-5.4"), ...ofResponses],
      [messages(SONNET), ...ofMessages],
      [messages(NOVA), ...ofMessages],
    ]) {
      await send(byId);
      const { body, operation } = stack.sim.last;
      await send(whole);
      expect(body).toEqual(stack.sim.last.body);
      operations.push(operation);
    }
    expect(operations).toEqual(["converse", "converse", "responses", "invoke", "converse"]);
  });

  test("an image is edited by its file_id", async () => {
    const image = picture(96, 64);
    const { id } = await upload(stack, image, "room.png");
    const { status } = await stack.post("/v1/images/edits", { prompt: "Add a lamp", images: [{ file_id: id }] });
    expect([status, stack.sim.last.body.image]).toEqual([200, image.toBase64()]);
  });

  test("a file that is too large for a request is a 400, and one that is gone from a history is a note", async () => {
    const said = (file_id) => ({ role: "user", content: [{ type: "file", file: { file_id } }] });
    const large = await upload(stack, Buffer.alloc(MB + 1, "a"));
    expect(await (await stack.chat({ messages: [said(large.id)] })).text()).toContain("exceed 1 MB");
    await stack.openai.files.delete(large.id);
    await stack.chat({
      messages: [said(large.id), { role: "assistant", content: "Read." }, { role: "user", content: "So?" }],
    });
    expect(stack.sim.last.raw).toContain("[Left out: file");
  });

  test("neither the disk nor the log has a file's text or name, and a changed part is not served", async () => {
    const before = foldersIn(DATA_DIR);
    const { id } = await upload(stack, "the merger is in May", "merger-plan.txt");
    const response = await stack.openai.files.content(id);
    expect(response.headers.get("content-disposition")).toBe("attachment");
    expect(allFiles(DATA_DIR) + JSON.stringify(stack.logs())).not.toContain("merger");
    const part = join(
      DATA_DIR,
      "files",
      foldersIn(DATA_DIR).find((one) => !before.includes(one)),
      "0",
    );
    writeFileSync(part, readFileSync(part).reverse());
    expect(await outcomeOf(stack.openai.files.content(id))).toContain("missing or damaged");
  });
});

test("a file expires when its client or the operator says, and is then deleted without a request", async () => {
  const env = { DATA_DIR: tempDir(), FILES_TTL_SECS: "10000" };
  {
    await using stack = await startStack({ env });
    const life = (seconds) => upload(stack, "a", "a.txt", { expires_after: { anchor: "created_at", seconds } });
    const [short, long] = [await life(3600), await life(99_999)];
    const other = await stack.anthropic.files.upload({ file: new File(["a"], "a.txt"), expires_in_seconds: 4000 });
    expect([short, long].map((one) => one.expires_at - one.created_at)).toEqual([3600, 10_000]);
    expect(Date.parse(other.expires_at) - Date.parse(other.created_at)).toBe(4_000_000);
    using _ = later(5_000_000);
    expect((await stack.openai.files.list()).data).toEqual([long]);
    expect(await outcomeOf(stack.openai.files.content(short.id))).toStartWith("404");
  }
  using _ = later(5_000_000);
  await using _restarted = await startStack({ env });
  await eventually(() => foldersIn(env.DATA_DIR).length === 1);
});

test("a key has its own files and its own room, and an upload ends with its key", async () => {
  const DATA_DIR = tempDir();
  await using team = await startTeam({ DATA_DIR, FILES_MB_PER_KEY: "5" });
  const keys = [await team.createKey(), await team.createKey(), await team.createKey({ geography: "eu" })];
  const [ann, bob, inEurope] = keys.map(({ key }) => sdksOf(team.url, key));
  const tries = await Promise.allSettled([1, 2, 3].map(() => upload(ann, Buffer.alloc(1.8 * MB))));
  const kept = tries.flatMap(({ value }) => value ?? []);
  expect([kept.length, tries.find(({ reason }) => reason).reason.message]).toEqual([
    2,
    expect.stringMatching(/^413.*5 MB/),
  ]);
  const { id } = kept[0];
  for (const call of ["retrieve", "content", "delete"])
    expect(await outcomeOf(bob.openai.files[call](id))).toStartWith("404");
  const messages = [{ role: "user", content: [{ type: "file", file: { file_id: id } }] }];
  expect([await team.outcome(keys[1], { messages }), (await bob.openai.files.list()).data]).toEqual([
    "400 bad_request",
    [],
  ]);
  await ann.openai.files.delete(id);
  expect([await outcomeOf(upload(ann, Buffer.alloc(3 * MB))), await outcomeOf(upload(bob, "a"))]).toEqual([200, 200]);
  expect(await outcomeOf(upload(inEurope, "a"))).toContain(
    "must stay in eu, and the gateway keeps files only in us-west-2",
  );

  const open = await beginUpload(team.url, keys[1].key, 3 * MB);
  await team.admin("DELETE", `keys/${keys[1].id}`);
  expect([(await open.response).status, foldersIn(DATA_DIR).length]).toEqual([401, 3]);
});

test("of a disk that is filling up, a key gets half of what the others leave", async () => {
  const roomWith = (free, used) =>
    new Vault(
      { rows: { usedBy: async () => used } },
      [{ name: "", freeBytes: async () => free }],
      loadConfig({}).settings,
    ).roomFor({
      owner: "a",
      place: "",
    });
  expect([await roomWith(1e12, 0), await roomWith(1000, 0), await roomWith(500, 500)]).toEqual([4096 * MB, 500, 500]);
});

test("with FILES_ENCRYPTION_KEY, a copy of DATA_DIR opens only with that key", async () => {
  const env = { DATA_DIR: tempDir(), FILES_ENCRYPTION_KEY: "a long secret" };
  await using stack = await startStack({ env });
  await using copy = await startStack({ env: { DATA_DIR: env.DATA_DIR } });
  const { id } = await upload(stack, "text");
  expect(`${await contentOf(stack, id)}`).toBe("text");
  expect(await outcomeOf(copy.openai.files.content(id))).toContain("FILES_ENCRYPTION_KEY");
});
