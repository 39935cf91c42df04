/** Parses a scrape. The result sums a metric's samples that have these labels, or gives undefined if none has. */
export function readMetrics(text) {
  const samples = [...text.matchAll(/^bedrock_gateway_(\w+)(\{.*\})? (\S+)$/gm)];
  return (name, labels = {}) => {
    const wanted = Object.entries(labels).map(([key, value]) => `${key}="${value}"`);
    const found = samples.filter(([, own, has = ""]) => own === name && wanted.every((label) => has.includes(label)));
    return found.length === 0 ? undefined : found.reduce((sum, sample) => sum + Number(sample[3]), 0);
  };
}

export const METRICS_KEY = "metrics-key";

export async function scrape(gatewayUrl) {
  const response = await fetch(`${gatewayUrl}/metrics`, { headers: { authorization: `Bearer ${METRICS_KEY}` } });
  return readMetrics(await response.text());
}
