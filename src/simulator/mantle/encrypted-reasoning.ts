import { signReasoning } from "../reasoning-signature.ts";

export function sealReasoning(content: string): string {
  return `rsn_${signReasoning(content)}.${content}`;
}

export function isSealed(encrypted: string): boolean {
  return encrypted === sealReasoning(encrypted.slice(encrypted.indexOf(".") + 1));
}
