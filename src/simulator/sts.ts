import { LRUCache } from "lru-cache";
import { clock } from "../core/clock.ts";
import type { AccountOptions } from "./accounts.ts";
import type { Credentials } from "./auth.ts";
import { BedrockError, refuse } from "./errors.ts";
import type { SimulatedRequest } from "./script.ts";

export interface RoleSession extends Credentials {
  expiresAt: number;
  identity: Pick<SimulatedRequest, "account" | "sessionName" | "tags">;
}

const MAX_SESSIONS = 100_000;
/** The longest session is that of a caller who is itself a role. */
const SESSION_SECS = { least: 900, most: 3600 };
const PATTERNS = {
  roleSessionName: /^[\w+=,.@-]{2,64}$/,
  externalId: /^[\w+=,.@:/-]{2,1224}$/,
  "tags.member.key": /^[\p{L}\p{Z}\p{N}_.:/=+@-]{1,128}$/u,
  "tags.member.value": /^[\p{L}\p{Z}\p{N}_.:/=+@-]{0,256}$/u,
};
/** STS has names of its own for what Bedrock also refuses. */
const ERROR_CODES: Record<string, string> = {
  AccessDeniedException: "AccessDenied",
  ExpiredTokenException: "ExpiredToken",
  InvalidSignatureException: "SignatureDoesNotMatch",
  MissingAuthenticationTokenException: "MissingAuthenticationToken",
  UnrecognizedClientException: "InvalidClientTokenId",
  ValidationException: "ValidationError",
};

function checked(field: keyof typeof PATTERNS, value = ""): string {
  if (PATTERNS[field].test(value)) return value;
  return refuse(`1 validation error detected: Value '${value}' at '${field}' failed to satisfy constraint`);
}

function xml(content: object | string): string {
  if (typeof content === "string") return Bun.escapeHTML(content);
  return Object.entries(content)
    .map(([name, inner]) => `<${name}>${xml(inner)}</${name}>`)
    .join("");
}

function xmlResponse(document: object, status = 200): Response {
  return new Response(xml(document), { status, headers: { "content-type": "text/xml" } });
}

export function stsErrorResponse({ type, message, status }: BedrockError): Response {
  const error = { Type: "Sender", Code: ERROR_CODES[type] ?? type, Message: message };
  return xmlResponse({ ErrorResponse: { Error: error } }, status);
}

export class Sts {
  private readonly sessions = new LRUCache<string, RoleSession>({ maxSize: MAX_SESSIONS, sizeCalculation: () => 1 });

  constructor(private readonly accounts: AccountOptions[]) {}

  sessionOf(token: string | undefined): RoleSession | undefined {
    const session = token === undefined ? undefined : this.sessions.get(token);
    if (session && clock.now() >= session.expiresAt) throw new BedrockError({ type: "ExpiredTokenException" });
    return session;
  }

  assumeRole(record: SimulatedRequest): Response {
    const form = Object.fromEntries(new URLSearchParams(record.raw));
    record.body = form;
    if (form.Action !== "AssumeRole") throw new BedrockError({ type: "InvalidAction", status: 400 });
    const sessionName = checked("roleSessionName", form.RoleSessionName);
    if (form.ExternalId !== undefined) checked("externalId", form.ExternalId);
    const tags: Record<string, string> = {};
    for (let n = 1; `Tags.member.${n}.Key` in form; n++) {
      const value = checked("tags.member.value", form[`Tags.member.${n}.Value`]);
      tags[checked("tags.member.key", form[`Tags.member.${n}.Key`])] = value;
    }
    const secs = Number(form.DurationSeconds ?? SESSION_SECS.most);
    if (!(secs >= SESSION_SECS.least && secs <= SESSION_SECS.most))
      refuse("The requested DurationSeconds is outside the limits for roles assumed by role chaining.");

    const deny = (action: string): never => {
      const message = `User: arn:aws:iam::${record.account}:user/simulated is not authorized to perform: ${action} on resource: ${form.RoleArn}`;
      throw new BedrockError({ type: "AccessDeniedException", message });
    };
    const account = this.accounts.find(({ role }) => role && role === form.RoleArn) ?? deny("sts:AssumeRole");
    if (account.externalId && account.externalId !== form.ExternalId) deny("sts:AssumeRole");
    if (Object.keys(tags).length > 0 && !account.allowsTags) deny("sts:TagSession");
    return this.issue({ account: account.id, sessionName, tags }, Math.min(secs, account.sessionSecs ?? secs));
  }

  private issue(identity: RoleSession["identity"], secs: number): Response {
    const random = (): string => crypto.randomUUID().replaceAll("-", "");
    const [accessKeyId, secretAccessKey] = [`ASIA${random().slice(0, 16).toUpperCase()}`, random()];
    const sessionToken = `${random()}/+=`;
    const expiresAt = clock.now() + secs * 1000;
    this.sessions.set(sessionToken, { accessKeyId, secretAccessKey, sessionToken, expiresAt, identity });
    const Credentials = {
      AccessKeyId: accessKeyId,
      SecretAccessKey: secretAccessKey,
      SessionToken: sessionToken,
      Expiration: new Date(expiresAt).toISOString(),
    };
    return xmlResponse({ AssumeRoleResponse: { AssumeRoleResult: { Credentials } } });
  }
}
