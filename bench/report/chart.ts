import { formatNumber, type Row } from "./table.ts";

const WIDTH = 760;
const MARGIN = 24;
const BARS_AT = 230;
const LONGEST_BAR = 380;
const LINE = 24;
const COLOURS: Record<string, string> = { relay: "#9aa4b1", gateway: "#1769e0" };
const PEER_COLOUR = "#e08a2e";

function text(x: number, y: number, content: string, attributes = ""): string {
  return `<text x="${x}" y="${y}" ${attributes}>${Bun.escapeHTML(content)}</text>`;
}

/** One workload's bars. Each group has its own scale, since their units differ. */
function group(row: Row, top: number): { svg: string[]; height: number } {
  const bars = Object.entries(row).flatMap(([heading, value]) =>
    heading.endsWith(" µs") ? { name: heading.slice(0, -3), value: Number(value) } : [],
  );
  const longest = Math.max(...bars.map(({ value }) => value));
  const svg = bars.flatMap(({ name, value }, at) => {
    const [y, length] = [top + at * LINE, Math.max(2, Math.round((value / longest) * LONGEST_BAR))];
    const weight = name === "gateway" ? 'font-weight="600"' : "";
    return [
      text(BARS_AT - 10, y + 14, name, `text-anchor="end" ${weight}`),
      `<rect x="${BARS_AT}" y="${y}" width="${length}" height="18" rx="2" fill="${COLOURS[name] ?? PEER_COLOUR}"/>`,
      text(BARS_AT + length + 8, y + 14, `${formatNumber(value)} µs`, weight),
    ];
  });
  svg.push(
    text(MARGIN, top + 14, `${row.workload}`, 'font-size="15" font-weight="600"'),
    text(MARGIN, top + 34, `per ${row.unit}`, 'fill="#59636e"'),
  );
  return { svg, height: bars.length * LINE + 20 };
}

/** Draws the rows of the CPU table. It has a white ground, so that it reads on dark pages too. */
export function cpuChart(rows: Row[], caption: string): string {
  const parts = [
    text(MARGIN, 36, "CPU time for the same work", 'font-size="19" font-weight="600"'),
    text(MARGIN, 58, "Shorter is better. The relay only forwards bytes, so it is the floor.", 'fill="#59636e"'),
  ];
  let top = 84;
  for (const row of rows) {
    const { svg, height } = group(row, top);
    parts.push(...svg);
    top += height;
  }
  parts.push(text(MARGIN, top + 8, caption, 'font-size="11" fill="#59636e"'));
  const size = `width="${WIDTH}" height="${top + 28}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} viewBox="0 0 ${WIDTH} ${top + 28}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">`,
    "<title>CPU time for the same work</title>",
    `<rect ${size} rx="8" fill="#fff"/>`,
    ...parts,
    "</svg>\n",
  ].join("\n");
}
