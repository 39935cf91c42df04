/** For `skipIf`. A test that needs an outside program is skipped without it, except in CI, where it then fails. */
export function lacks(program) {
  return !Bun.which(program) && process.env.CI !== "true";
}
