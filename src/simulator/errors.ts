import type { ScriptedError } from "./script.ts";

const KNOWN_ERRORS: Record<string, [status: number, message: string]> = {
  ValidationException: [400, "The request is not valid."],
  ServiceQuotaExceededException: [400, "Your request exceeds the service quota for your account."],
  AccessDeniedException: [403, "You don't have access to the model with the specified model ID."],
  ExpiredTokenException: [403, "The security token included in the request is expired"],
  InvalidSignatureException: [403, "The request signature we calculated does not match the signature you provided."],
  MissingAuthenticationTokenException: [403, "Missing Authentication Token"],
  UnrecognizedClientException: [403, "The security token included in the request is invalid."],
  ResourceNotFoundException: [404, "The specified resource was not found."],
  UnknownOperationException: [404, "The requested operation is not recognized by the service."],
  ModelTimeoutException: [408, "Model has timed out in processing the request. Try your request again."],
  ModelErrorException: [424, "The system encountered an unexpected error during processing."],
  ModelStreamErrorException: [424, "The system encountered an unexpected error during processing."],
  ThrottlingException: [429, "Too many requests, please wait before trying again."],
  ModelNotReadyException: [429, "Model is not ready for inference. Wait and try your request again."],
  InternalServerException: [500, "The server encountered an internal error."],
  ServiceUnavailableException: [503, "Bedrock is unable to process your request."],
};

export class BedrockError extends Error {
  readonly type: string;
  readonly status: number;
  readonly headers: Record<string, string>;

  constructor({ type, message, status, headers = {} }: ScriptedError) {
    const [usualStatus, usualMessage] = KNOWN_ERRORS[type] ?? [500, type];
    super(message ?? usualMessage);
    this.type = type;
    this.status = status ?? usualStatus;
    this.headers = headers;
  }

  toResponse(): Response {
    const errorType = `${this.type}:http://internal.amazon.com/coral/com.amazon.bedrock/`;
    return this.respondWith({ message: this.message }, { "x-amzn-errortype": errorType });
  }

  toOpenAiError(): object {
    const clientFault = this.status === 429 ? "rate_limit_error" : "invalid_request_error";
    const type = this.status < 500 ? clientFault : "server_error";
    return {
      code: this.type === "ValidationException" ? "validation_error" : type,
      message: this.message,
      param: null,
      type,
    };
  }

  toOpenAiResponse(): Response {
    return this.respondWith({ error: this.toOpenAiError() }, {});
  }

  private respondWith(body: object, headers: Record<string, string>): Response {
    return Response.json(body, { status: this.status, headers: { ...headers, ...this.headers } });
  }
}

export function refuse(message: string): never {
  throw new BedrockError({ type: "ValidationException", message });
}
