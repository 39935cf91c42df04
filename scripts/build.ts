// Builds dist/bedrock-gateway for this machine's system, or for the Bun target given, such as bun-linux-arm64.
const outfile = "dist/bedrock-gateway";

await Bun.build({
  entrypoints: ["src/main.ts"],
  compile: {
    outfile,
    ...(process.argv[2] && { target: process.argv[2] as Bun.Build.CompileTarget }),
    // A file that happens to lie in the working folder must not change settings or run code.
    autoloadDotenv: false,
    autoloadBunfig: false,
  },
  format: "esm",
  bytecode: true,
  // Other commands, optional features and the AWS SDK stay unread until they are used.
  splitting: true,
  // Logs name an error by its class.
  minify: { whitespace: true, syntax: true, identifiers: false },
});
console.log(`Built ${outfile} (${Math.round(Bun.file(outfile).size / 2 ** 20)} MB)`);
