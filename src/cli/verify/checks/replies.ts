import type { JsonObject } from "../../../json/json.ts";
import { mantleServes } from "../../../models/backends.ts";
import { type Check, type Form, no, type Outcome, ok, type Probe, type Subject } from "../check.ts";
import { holds } from "../entries.ts";
import { chat, messages, responses, SAY_OK, type Said, shown, user } from "../requests.ts";

export const isOnMantle = ({ model }: Subject): boolean => mantleServes(model);

/** For what mantle's formats settle, whatever models.toml says. */
export function unlessOnMantle(forms: Form[]): Check["forms"] {
  return (subject) => (isOnMantle(subject) ? [] : forms);
}

function samplingForms({ model }: Subject): Form[] {
  const [conflict, topP, temperature, all] = [
    "temperature_topp_conflict",
    "drop_top_p",
    "drop_temperature",
    "drop_sampling_params",
  ] as const;
  const both = [temperature, topP];
  return [
    { deny: [conflict, topP, temperature, all] },
    { name: "one at a time", capabilities: [conflict], deny: [...both, all] },
    { name: "top_p is left out", capabilities: [topP], deny: [temperature, all] },
    { name: "temperature is left out", capabilities: [temperature], deny: [topP, all] },
    { name: "both are left out", capabilities: holds(model, { capabilities: both }) ? both : [all] },
  ];
}

const answers =
  (send: (probe: Probe, body: JsonObject) => Promise<Said>, body: JsonObject = {}) =>
  async (probe: Probe): Promise<Outcome> => {
    const answer = await send(probe, body);
    return shown(answer.content.trim(), "there was no answer", answer);
  };

const STREAMED = { stream: true };

export const REPLY_CHECKS: Check[] = [
  { name: "chat", run: answers(chat) },
  { name: "chat, streamed", run: answers(chat, STREAMED) },
  { name: "responses", run: answers(responses) },
  { name: "responses, streamed", run: answers(responses, STREAMED) },
  {
    name: "messages",
    forms: ({ model }) =>
      model.capabilities.has("native_messages")
        ? [
            { name: "through InvokeModel", capabilities: ["native_messages"] },
            { name: "through Converse", deny: ["native_messages"] },
          ]
        : [],
    run: answers(messages),
  },
  { name: "messages, streamed", run: answers(messages, STREAMED) },
  {
    name: "system prompt",
    run: answers(chat, { messages: [{ role: "system", content: "Be brief." }, user(SAY_OK)] }),
  },
  {
    name: "temperature and top_p",
    size: () => ({ calls: 2 }),
    forms: samplingForms,
    async run(probe) {
      const sampling = { temperature: 0.5, top_p: 0.9, top_k: 40 };
      await chat(probe, sampling);
      // Some models take them only while they do not reason, and on these paths the gateway sends both.
      if (probe.files.reasoning.path.some(({ name }) => name === probe.model.params.reasoning_path))
        await chat(probe, { ...sampling, reasoning_effort: "low" });
      return ok();
    },
  },
  {
    name: "stop sequences",
    forms: unlessOnMantle([
      { deny: ["no_stop_sequences"] },
      { name: "applied by the gateway", capabilities: ["no_stop_sequences"] },
    ]),
    async run(probe) {
      const answer = await chat(probe, { messages: [user("Repeat exactly: north east south west")], stop: ["south"] });
      return shown(/east\W*$/i.test(answer.content), "it did not stop there", answer);
    },
  },
  {
    name: "prefill",
    async run(probe) {
      await chat(probe, { messages: [user("Count to three."), { role: "assistant", content: "One," }] });
      return ok();
    },
  },
  {
    name: "token count",
    size: () => ({ calls: 0 }),
    async run(probe) {
      const { text, received } = await probe.post("/messages/count_tokens", { messages: [user(SAY_OK)] });
      const isCounted = received.includes('"inputTokens"');
      return isCounted ? ok(`${JSON.parse(text).input_tokens} tokens`) : no("the gateway estimates it");
    },
  },
];
