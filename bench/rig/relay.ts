// The floor that the gateway is measured against: Bun.serve and fetch, forwarding bytes and doing nothing else.
const upstream = `${process.env.UPSTREAM_URL}/relayed`;
const headers = { "content-type": "application/json" };

/** What a gateway does with a request's body if it translates in the usual way, and signs. */
async function reparsedAndHashed(request: Request): Promise<Uint8Array> {
  const body = Buffer.from(JSON.stringify(await request.json()));
  Bun.SHA256.hash(body);
  return body;
}

/** To translate a stream, its chunks must pass through JavaScript. Bun pipes an untouched body without that. */
async function throughScript(body: ReadableStream<Uint8Array>): Promise<ReadableStream> {
  const reader = body.getReader();
  // Written at once, the first chunk shares a system call with the headers.
  const first = await reader.read();
  return new ReadableStream({
    type: "direct",
    async pull(controller): Promise<void> {
      for (let chunk = first; !chunk.done; chunk = await reader.read()) controller.write(chunk.value);
      controller.close();
    },
  });
}

const parses = Boolean(process.env.REPARSE);

Bun.serve({
  hostname: "127.0.0.1",
  port: process.env.PORT,
  idleTimeout: 0,
  development: false,
  routes: { "/health": new Response("ok") },
  async fetch(request: Request): Promise<Response> {
    const body = await (parses ? reparsedAndHashed(request) : request.bytes());
    const reply = await fetch(upstream, { method: "POST", headers, body, decompress: false });
    // A reply of known length is cheaper to forward whole.
    if (reply.headers.has("content-length")) return new Response(await reply.bytes());
    return new Response(parses && reply.body ? await throughScript(reply.body) : reply.body);
  },
});
