/** Below the range that the system gives to outgoing connections, so that none takes it while a server (re)starts. */
export function freePort() {
  for (;;) {
    try {
      const port = 20_000 + Math.floor(Math.random() * 10_000);
      Bun.listen({ hostname: "127.0.0.1", port, socket: { data() {} } }).stop(true);
      return port;
    } catch {}
  }
}
