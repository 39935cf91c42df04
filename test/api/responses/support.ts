import { expect } from "bun:test";
import { SONNET, sseEvents } from "../../support/harness.ts";

export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
export const weather = {
  type: "function",
  name: "weather",
  description: "The weather in a city",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
};

export const post = (stack, body = {}, init = {}) =>
  stack.post("/v1/responses", { model: SONNET, input: "Hi", ...body }, init);

/** The events of a stream, checked for names and numbering. */
export async function eventsOf(stack, body = {}) {
  const response = await post(stack, { ...body, stream: true });
  expect(response.status).toBe(200);
  const events = await sseEvents(response);
  expect(events.map(({ event, data }) => [event, data.sequence_number])).toEqual(
    events.map(({ data }, at) => [data.type, at]),
  );
  return events.map(({ data }) => data);
}

/** The final response, streamed or not. A stream's finished items must be the response's output. */
export async function respond(stack, body = {}) {
  if (!body.stream) {
    const response = await (await post(stack, body)).json();
    expect(response.error).toBeNull();
    return response;
  }
  const events = await eventsOf(stack, body);
  const { response } = events.at(-1);
  expect(events.filter(({ type }) => type === "response.output_item.done").map(({ item }) => item)).toEqual(
    response.output,
  );
  return response;
}

export async function refusal(response) {
  return { status: response.status, ...(await response.json()).error };
}

export const ofType = (response, type) => response.output.filter((item) => item.type === type);
export const textOf = (response) =>
  ofType(response, "message")
    .flatMap(({ content }) => content.map(({ text }) => text))
    .join("");
export const kindsOf = ({ content }) =>
  content.map((block) => Object.keys(block)[0]).filter((kind) => kind !== "cachePoint");
