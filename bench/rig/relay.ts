// The floor that the gateway is measured against: Bun.serve and fetch, forwarding bytes and doing nothing else.
const upstream = `${process.env.UPSTREAM_URL}/relayed`;
const headers = { "content-type": "application/json" };

/** The least that any gateway which translates a request and signs it must do with its body. */
async function reparsedAndHashed(request: Request): Promise<Uint8Array> {
  const body = Buffer.from(JSON.stringify(await request.json()));
  Bun.SHA256.hash(body);
  return body;
}
const read = process.env.REPARSE ? reparsedAndHashed : (request: Request): Promise<Uint8Array> => request.bytes();

Bun.serve({
  hostname: "127.0.0.1",
  port: process.env.PORT,
  idleTimeout: 0,
  development: false,
  routes: { "/health": new Response("ok") },
  async fetch(request: Request): Promise<Response> {
    const reply = await fetch(upstream, { method: "POST", headers, body: await read(request), decompress: false });
    // A reply of known length is cheaper to forward whole.
    return new Response(reply.headers.has("content-length") ? await reply.bytes() : reply.body);
  },
});
