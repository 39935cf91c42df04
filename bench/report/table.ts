/** The keys are the column headings, and name their units. */
export type Row = Record<string, string | number | undefined>;

export interface Table {
  title: string;
  note: string;
  rows: Row[];
  /** Wrong results, which fail the run. A missed time is never one. */
  failures?: string[];
}

const verdict = (rule: string, met: boolean): string => `${rule} ${met ? "met" : "MISSED"}`;

export const atMost = (value: number, limit: number): string => verdict(`≤ ${limit}`, value <= limit);

export const atLeast = (value: number, limit: number): string => verdict(`≥ ${limit}`, value >= limit);

export function formatNumber(value: number): string {
  const digits = Number.isInteger(value) || Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 10 ? 1 : 2;
  return value.toLocaleString("en-US", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    signDisplay: "negative",
  });
}

/** Padded, so that it also reads well in a terminal. */
export function markdownTable({ title, note, rows, failures = [] }: Table): string {
  const columns = [...new Set(rows.flatMap(Object.keys))].map((heading) => {
    const values = rows.map((row) => row[heading] ?? "");
    const cells = [heading, ...values.map((value) => (typeof value === "number" ? formatNumber(value) : value))];
    const width = Math.max(3, ...cells.map((cell) => cell.length));
    return values.some((value) => typeof value === "number")
      ? cells.map((cell) => cell.padStart(width)).toSpliced(1, 0, ":".padStart(width, "-"))
      : cells.map((cell) => cell.padEnd(width)).toSpliced(1, 0, "-".repeat(width));
  });
  const lines = (columns[0] ?? []).map((_, line) => `| ${columns.map((cells) => cells[line]).join(" | ")} |`);
  const paragraphs = [`## ${title}`, note, lines.join("\n"), ...failures.map((failure) => `**Failed:** ${failure}`)];
  return `${paragraphs.join("\n\n")}\n`;
}
