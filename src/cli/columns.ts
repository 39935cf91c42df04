/** Labels and values, aligned. A value of several lines stays in its column. */
export function columns(rows: [label: string, value: string][]): string {
  const width = Math.max(...rows.map(([label]) => label.length)) + 4;
  return rows
    .map(([label, value]) => `  ${label}`.padEnd(width) + value.replaceAll("\n", `\n${" ".repeat(width)}`))
    .join("\n");
}
