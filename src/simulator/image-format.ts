const BASE64_MAGIC = { png: "iVBORw0KGg", jpeg: "/9j/", gif: "R0lGOD", webp: "UklGR" };

/** By its first bytes, whatever the request calls it. */
export function imageFormatOf(base64: string): string | undefined {
  return Object.entries(BASE64_MAGIC).find(([, magic]) => base64.startsWith(magic))?.[0];
}
